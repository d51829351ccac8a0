/** Follows Spring's transactions for the guard and the inbox. Not for applications. */
package escrow.spring.transaction;
