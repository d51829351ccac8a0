/** Sending: plain messages, halves with a checker, and transactions of many messages and acks. */
package escrow.producer;
