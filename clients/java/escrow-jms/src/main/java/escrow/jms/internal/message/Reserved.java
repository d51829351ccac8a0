package escrow.jms.internal.message;

/** The properties in which a message carries what the broker has no field for. */
public final class Reserved {
  /** Stands for the connection that published the message, so that noLocal can filter on it. */
  public static final String SENDER = "JMS_EscrowSender";

  static final String BODY = "JMS_EscrowBody";
  static final String TYPES = "JMS_EscrowTypes";
  static final String NULLS = "JMS_EscrowNulls";
  static final String REPLY_TO = "JMS_EscrowReplyTo";
  /** Replaces the broker's id, where the sender cannot know that. */
  static final String ID = "JMS_EscrowID";
  /** Says that the correlation id is the hex of some bytes. */
  static final String BINARY_CORRELATION = "JMS_EscrowBinaryCorrelationID";
  static final String CORRELATION_ID = "JMSCorrelationID";
  static final String PRIORITY = "JMSPriority";
  static final String DELIVERY_MODE = "JMSDeliveryMode";
  static final String NON_PERSISTENT = "NON_PERSISTENT";

  static final String GROUP_ID = "JMSXGroupID";
  static final String DELIVERY_COUNT = "JMSXDeliveryCount";

  private Reserved() {}

  /** Whether the name is hidden from applications. */
  static boolean covers(String name) {
    return name.startsWith("JMS_Escrow") || name.equals(CORRELATION_ID) || name.equals(PRIORITY)
        || name.equals(DELIVERY_MODE);
  }
}
