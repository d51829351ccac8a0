/** What the guard and the inbox share about running a database transaction. */
package escrow.jdbc;
