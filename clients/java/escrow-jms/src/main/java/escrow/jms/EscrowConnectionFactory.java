package escrow.jms;

import com.google.common.base.Strings;
import escrow.ConnectionOptions;
import escrow.jms.internal.Failures;
import escrow.jms.internal.ProviderUrl;
import escrow.jms.internal.classic.Domain;
import escrow.jms.internal.classic.JmsConnection;
import escrow.jms.internal.classic.JmsXaConnection;
import escrow.jms.internal.classic.Settings;
import escrow.jms.internal.message.AllowList;
import escrow.jms.internal.message.MessageDecoder;
import escrow.jms.internal.simplified.SimpleContext;
import escrow.jms.internal.stream.Endpoint;
import jakarta.jms.Connection;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.QueueConnection;
import jakarta.jms.TopicConnection;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import jakarta.jms.XAQueueConnection;
import jakarta.jms.XAQueueConnectionFactory;
import jakarta.jms.XATopicConnection;
import jakarta.jms.XATopicConnectionFactory;
import java.io.IOException;
import java.io.NotSerializableException;
import java.io.ObjectOutputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import javax.naming.NamingException;
import javax.naming.OperationNotSupportedException;
import javax.naming.Reference;
import javax.naming.Referenceable;

/**
 * Makes JMS connections and contexts, with or without XA. It is a thread-safe JavaBean, whose
 * properties are those of {@link FactorySettings}.
 *
 * <pre>{@code
 * ConnectionFactory factory = new EscrowConnectionFactory("escrow://localhost:8081");
 * try (JMSContext context = factory.createContext()) {
 *   context.createProducer().send(context.createQueue("orders"), "order 17");
 * }
 * }</pre>
 *
 * <p>A user name and password are the name and secret of an access key. Making a connection fails
 * unless a broker answers. From then on the connection reconnects by itself.
 */
public class EscrowConnectionFactory extends FactorySettings
    implements XAQueueConnectionFactory, XATopicConnectionFactory, Referenceable {
  private static final long serialVersionUID = 1;

  /** Null unless they replace the URL and the properties for time-outs and TLS. */
  private final transient ConnectionOptions givenOptions;
  private transient volatile SendInterceptor interceptor;

  /** For a broker at localhost:8081. */
  public EscrowConnectionFactory() {
    givenOptions = null;
  }

  /** See {@link #setUrl}. */
  public EscrowConnectionFactory(String url) {
    this();
    setUrl(url);
  }

  /** Connects as the library's other clients do. Such a factory cannot be serialized or bound. */
  public EscrowConnectionFactory(ConnectionOptions options) {
    givenOptions = Objects.requireNonNull(options);
  }

  /** Lets the library's producers and consumers reach the same broker, as the same user. */
  public final ConnectionOptions connectionOptions() {
    return optionsFor(null, null);
  }

  public final SendInterceptor getSendInterceptor() {
    return interceptor;
  }

  /** It applies to later connections, and is not serialized. Null removes it. */
  public final void setSendInterceptor(SendInterceptor sendInterceptor) {
    interceptor = sendInterceptor;
  }

  @Override
  public Connection createConnection() throws JMSException {
    return createConnection(null, null);
  }

  @Override
  public Connection createConnection(String user, String password) throws JMSException {
    return new JmsConnection(settingsFor(user, password), Domain.ANY);
  }

  @Override
  public QueueConnection createQueueConnection() throws JMSException {
    return createQueueConnection(null, null);
  }

  @Override
  public QueueConnection createQueueConnection(String user, String password) throws JMSException {
    return new JmsConnection(settingsFor(user, password), Domain.QUEUES);
  }

  @Override
  public TopicConnection createTopicConnection() throws JMSException {
    return createTopicConnection(null, null);
  }

  @Override
  public TopicConnection createTopicConnection(String user, String password) throws JMSException {
    return new JmsConnection(settingsFor(user, password), Domain.TOPICS);
  }

  @Override
  public XAConnection createXAConnection() throws JMSException {
    return createXAConnection(null, null);
  }

  @Override
  public XAConnection createXAConnection(String user, String password) throws JMSException {
    return new JmsXaConnection(settingsFor(user, password), Domain.ANY);
  }

  @Override
  public XAQueueConnection createXAQueueConnection() throws JMSException {
    return createXAQueueConnection(null, null);
  }

  @Override
  public XAQueueConnection createXAQueueConnection(String user, String password)
      throws JMSException {
    return new JmsXaConnection(settingsFor(user, password), Domain.QUEUES);
  }

  @Override
  public XATopicConnection createXATopicConnection() throws JMSException {
    return createXATopicConnection(null, null);
  }

  @Override
  public XATopicConnection createXATopicConnection(String user, String password)
      throws JMSException {
    return new JmsXaConnection(settingsFor(user, password), Domain.TOPICS);
  }

  @Override
  public JMSContext createContext() {
    return createContext(JMSContext.AUTO_ACKNOWLEDGE);
  }

  @Override
  public JMSContext createContext(int mode) {
    return createContext(null, null, mode);
  }

  @Override
  public JMSContext createContext(String user, String password) {
    return createContext(user, password, JMSContext.AUTO_ACKNOWLEDGE);
  }

  @Override
  public JMSContext createContext(String user, String password, int mode) {
    return SimpleContext.over(Failures.unchecked(() -> createConnection(user, password)), mode);
  }

  @Override
  public XAJMSContext createXAContext() {
    return createXAContext(null, null);
  }

  @Override
  public XAJMSContext createXAContext(String user, String password) {
    return SimpleContext.overXa(Failures.unchecked(() -> createXAConnection(user, password)));
  }

  @Override
  public Reference getReference() throws NamingException {
    if (givenOptions != null) {
      throw new OperationNotSupportedException("to bind a factory, make it from a URL");
    }
    return EscrowObjectFactory.referenceTo(EscrowConnectionFactory.class, values());
  }

  /** Shows no secret. */
  @Override
  public String toString() {
    List<String> brokers =
        givenOptions == null ? ProviderUrl.parse(getUrl()).brokers() : givenOptions.brokers();
    return "EscrowConnectionFactory" + brokers;
  }

  private Settings settingsFor(String user, String password) throws JMSException {
    ConnectionOptions options;
    try {
      options = optionsFor(user, password);
    } catch (IllegalArgumentException e) {
      throw Failures.causedBy(new JMSSecurityException(e.getMessage()), e);
    }
    String group = Objects.requireNonNullElse(getProducerGroup(),
        options.accessKey().map(ConnectionOptions.AccessKey::name).orElse("jms"));
    MessageDecoder decoder =
        new MessageDecoder(new AllowList(getTrustedClasses()), getPlainBodies().equals("text"));
    return new Settings(
        new Endpoint(options, group), getClientID(), decoder, getPrefetch(), interceptor);
  }

  private ConnectionOptions optionsFor(String user, String password) {
    ConnectionOptions.Builder options =
        givenOptions == null ? transport() : givenOptions.toBuilder();
    if (!Strings.isNullOrEmpty(user)) {
      options.accessKey(user, Strings.nullToEmpty(password));
    } else if (getUser() != null && getPasswordFile() != null) {
      options.accessKey(getUser(), Path.of(getPasswordFile()));
    } else if (getUser() != null) {
      options.accessKey(getUser(), Strings.nullToEmpty(getPassword()));
    }
    return options.build();
  }

  /**
   * Refuses to write a factory whose copy would lead to another broker.
   *
   * @param out the stream
   * @throws IOException if it was made from {@link ConnectionOptions}
   */
  private void writeObject(ObjectOutputStream out) throws IOException {
    if (givenOptions != null) {
      throw new NotSerializableException("to serialize a factory, make it from a URL");
    }
    out.defaultWriteObject();
  }
}
