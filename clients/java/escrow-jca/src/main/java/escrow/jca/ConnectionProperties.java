package escrow.jca;

import escrow.internal.jca.Login;
import java.io.Serializable;

/**
 * How to reach the broker. The adapter's properties are the defaults of its connection factories
 * and its message-driven beans.
 */
public abstract class ConnectionProperties implements Serializable {
  private static final long serialVersionUID = 1;

  private String url;
  private String userName;
  private String password;

  ConnectionProperties() {}

  public String getUrl() {
    return url;
  }

  /** {@code escrow://HOST:PORT}, with any options of the JMS provider. */
  public void setUrl(String url) {
    this.url = given(url);
  }

  public String getUserName() {
    return userName;
  }

  /** The name of an access key. */
  public void setUserName(String userName) {
    this.userName = given(userName);
  }

  public String getPassword() {
    return password;
  }

  /** The secret of the access key. */
  public void setPassword(String password) {
    this.password = given(password);
  }

  Login ownLogin(String clientId) {
    return new Login(url, userName, password, clientId);
  }

  /** A descriptor's values come with its indentation, and an empty one means that it is not set. */
  static String given(String value) {
    return value == null || value.isBlank() ? null : value.strip();
  }
}
