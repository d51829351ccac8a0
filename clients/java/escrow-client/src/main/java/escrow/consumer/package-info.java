/** Receiving: subscriptions, leased pulls, replay, and transacted sessions. */
package escrow.consumer;
