/** Handlers whose SQL takes effect once. Start with {@link escrow.inbox.Inbox}. */
package escrow.inbox;
