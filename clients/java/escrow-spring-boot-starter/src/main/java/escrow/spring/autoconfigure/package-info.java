/** The beans that Spring Boot makes, and their properties. */
package escrow.spring.autoconfigure;
