package escrow.springtest;

import static org.junit.Assert.assertThrows;

import escrow.testing.Database;
import org.junit.Test;
import org.springframework.dao.DataAccessException;

/** All cases on MariaDB. */
public class MariaDbTest extends ListenerCases {
  private static final App SHOP = App.shop(Database.mariaDb());

  public MariaDbTest() {
    super(SHOP);
  }

  @Test
  public void aSwallowedErrorUndoesOnlyItsStatement() {
    BOTH.forEach(manager -> commit(manager, () -> {
      order(manager);
      assertThrows(DataAccessException.class, () -> app.jdbc().execute("SELECT * FROM missing"));
    }));
    assertOrders(JPA, JDBC);
  }
}
