/** What a Spring application uses: the template that sends, and the listener's annotation. */
package escrow.spring;
