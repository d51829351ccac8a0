package escrow.jca;

import escrow.internal.jca.inflow.Source;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.resource.spi.ActivationSpec;
import jakarta.resource.spi.InvalidPropertyException;
import jakarta.resource.spi.ResourceAdapter;
import java.util.Arrays;

/** The activation properties of a message-driven bean. */
public class EscrowActivationSpec extends ConnectionProperties implements ActivationSpec {
  private static final long serialVersionUID = 1;
  private static final int MOST_SESSIONS = 1024;
  private static final String DUPS_OK = "Dups-ok-acknowledge";
  private static final String DURABLE = "Durable";

  private String destinationLookup;
  private String destination;
  private String destinationType;
  private String connectionFactoryLookup;
  private String messageSelector;
  private String acknowledgeMode;
  private String subscriptionDurability;
  private String subscriptionName;
  private String clientId;
  private Integer maxSession = 10;
  private transient ResourceAdapter adapter;

  public String getDestinationLookup() {
    return destinationLookup;
  }

  /** The JNDI name of the queue or topic. */
  public void setDestinationLookup(String destinationLookup) {
    this.destinationLookup = given(destinationLookup);
  }

  public String getDestination() {
    return destination;
  }

  /** The queue's or topic's own name, in place of a lookup. It needs a destination type. */
  public void setDestination(String destination) {
    this.destination = given(destination);
  }

  public String getDestinationType() {
    return destinationType;
  }

  /** {@code jakarta.jms.Queue} or {@code jakarta.jms.Topic}. */
  public void setDestinationType(String destinationType) {
    this.destinationType = given(destinationType);
  }

  public String getConnectionFactoryLookup() {
    return connectionFactoryLookup;
  }

  /** The JNDI name of one of the adapter's connection factories, whose settings to use. */
  public void setConnectionFactoryLookup(String connectionFactoryLookup) {
    this.connectionFactoryLookup = given(connectionFactoryLookup);
  }

  public String getMessageSelector() {
    return messageSelector;
  }

  /** Which messages the bean gets. */
  public void setMessageSelector(String messageSelector) {
    this.messageSelector = given(messageSelector);
  }

  public String getAcknowledgeMode() {
    return acknowledgeMode;
  }

  /** {@code Auto-acknowledge} or {@code Dups-ok-acknowledge}, outside container transactions. */
  public void setAcknowledgeMode(String acknowledgeMode) {
    this.acknowledgeMode = given(acknowledgeMode);
  }

  public String getSubscriptionDurability() {
    return subscriptionDurability;
  }

  /** {@code NonDurable}, which is the default, or {@code Durable}. */
  public void setSubscriptionDurability(String subscriptionDurability) {
    this.subscriptionDurability = given(subscriptionDurability);
  }

  public String getSubscriptionName() {
    return subscriptionName;
  }

  /** Names a topic's subscription. All servers that use the name share its messages. */
  public void setSubscriptionName(String subscriptionName) {
    this.subscriptionName = given(subscriptionName);
  }

  public String getClientId() {
    return clientId;
  }

  /** Qualifies the subscription's name. Only one connection at a time can have it. */
  public void setClientId(String clientId) {
    this.clientId = given(clientId);
  }

  public Integer getMaxSession() {
    return maxSession;
  }

  /** How many messages the bean handles at once, from 1 to 1,024. The default is 10. */
  public void setMaxSession(Integer maxSession) {
    this.maxSession = maxSession;
  }

  public Integer getMaxSessions() {
    return maxSession;
  }

  /** ActiveMQ Classic's name for {@link #setMaxSession}. */
  public void setMaxSessions(Integer maxSessions) {
    maxSession = maxSessions;
  }

  @Override
  public ResourceAdapter getResourceAdapter() {
    return adapter;
  }

  @Override
  public void setResourceAdapter(ResourceAdapter adapter) {
    this.adapter = adapter;
  }

  @Override
  public void validate() throws InvalidPropertyException {
    require((destinationLookup == null) != (destination == null),
        "set one of destinationLookup and destination");
    require(destination == null || !destination.startsWith("java:"),
        "destination is the name on the broker; put a JNDI name into destinationLookup");
    require(destination == null || destinationType != null, "destination needs a destinationType");
    requireOneOf("destinationType", destinationType, Queue.class.getName(), Topic.class.getName());
    requireOneOf("acknowledgeMode", acknowledgeMode, "Auto-acknowledge", DUPS_OK);
    requireOneOf("subscriptionDurability", subscriptionDurability, DURABLE, "NonDurable");
    require(!isDurable() || subscriptionName != null, "Durable needs a subscriptionName");
    require(maxSession != null && maxSession >= 1 && maxSession <= MOST_SESSIONS,
        "maxSession is from 1 to " + MOST_SESSIONS + ", not " + maxSession);
  }

  private static void requireOneOf(String property, String value, String... choices)
      throws InvalidPropertyException {
    require(value == null || Arrays.stream(choices).anyMatch(value::equalsIgnoreCase),
        property + " is " + String.join(" or ", choices) + ", not '" + value + "'");
  }

  private static void require(boolean condition, String otherwise) throws InvalidPropertyException {
    if (!condition) {
      throw new InvalidPropertyException("Wrong activation properties: " + otherwise);
    }
  }

  private boolean isDurable() {
    return DURABLE.equalsIgnoreCase(subscriptionDurability);
  }

  Source source(EscrowResourceAdapter defaults) {
    Class<?> type = Topic.class.getName().equalsIgnoreCase(destinationType)
        ? Topic.class
        : Queue.class;
    int mode = DUPS_OK.equalsIgnoreCase(acknowledgeMode)
        ? Session.DUPS_OK_ACKNOWLEDGE
        : Session.AUTO_ACKNOWLEDGE;
    return new Source(ownLogin(clientId), connectionFactoryLookup, defaults.ownLogin(null),
        destinationLookup, destination, destinationType == null ? null : type, messageSelector,
        subscriptionName, isDurable(), mode, maxSession);
  }
}
