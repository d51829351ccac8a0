/** The JavaBeans of Escrow's resource adapter, which a Jakarta EE server configures and runs. */
package escrow.jca;
