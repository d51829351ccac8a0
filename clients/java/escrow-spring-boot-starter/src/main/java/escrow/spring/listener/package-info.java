/** Finds and runs the annotated listeners. Not for applications. */
package escrow.spring.listener;
