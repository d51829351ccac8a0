package escrow.internal.jca;

import escrow.jms.EscrowConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import java.io.Serializable;

/** Where to connect, and as whom. What is not set is null. */
public record Login(String url, String userName, String password, String clientId)
    implements Serializable {
  /** Fills in what is not set. A name and its secret always come from the same place. */
  public Login or(Login defaults) {
    Login key = userName != null ? this : defaults;
    return new Login(url != null ? url : defaults.url, key.userName, key.password,
        clientId != null ? clientId : defaults.clientId);
  }

  /** With another access key, unless the name is null. */
  public Login as(String name, String secret) {
    return name == null ? this : new Login(url, name, secret, clientId);
  }

  public Login withoutClientId() {
    return new Login(url, userName, password, null);
  }

  /** @throws IllegalArgumentException if the URL is missing or malformed */
  public XAConnection connect() throws JMSException {
    if (url == null) {
      throw new IllegalArgumentException(
          "set the resource adapter's property 'url', as in escrow://localhost:8081");
    }
    EscrowConnectionFactory factory = new EscrowConnectionFactory(url);
    XAConnection connection = userName == null
        ? factory.createXAConnection()
        : factory.createXAConnection(userName, password);
    try {
      if (clientId != null) {
        connection.setClientID(clientId);
      }
      return connection;
    } catch (JMSException | RuntimeException e) {
      Failures.close(connection);
      throw e;
    }
  }

  /** Leaves out the secret, and the URL's options. */
  @Override
  public String toString() {
    return String.valueOf(url).replaceFirst("\\?.*", "");
  }
}
