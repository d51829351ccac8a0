/** SQL and sends that both happen or neither. Start with {@link escrow.guard.Guard}. */
package escrow.guard;
