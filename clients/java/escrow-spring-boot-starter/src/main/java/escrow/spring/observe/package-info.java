/** Health and metrics. Not for applications. */
package escrow.spring.observe;
