/** Puts JMS sends into Spring's database transactions. Not for applications. */
package escrow.spring.jms;
