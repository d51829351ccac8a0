/** The JMS provider. Start with {@link escrow.jms.EscrowConnectionFactory}. */
package escrow.jms;
