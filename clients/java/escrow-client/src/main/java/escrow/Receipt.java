package escrow;

/** Names one delivery in an ack, nack or extension: on any connection, and after a restart. */
public record Receipt(String token) {}
