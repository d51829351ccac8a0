/** The broker as a resource of a transaction manager. Start with {@link escrow.xa.XaSession}. */
package escrow.xa;
