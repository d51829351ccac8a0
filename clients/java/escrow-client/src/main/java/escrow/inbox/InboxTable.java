package escrow.inbox;

import escrow.internal.sql.Db;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.KeyTable.Entry;
import escrow.internal.sql.OldKeys;
import escrow.internal.sql.Transactions;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The inbox's keys, "GROUP TOPIC IDENTITY", and their pruning.
 *
 * <p>No message that was released since the time of "#pruned GROUP TOPIC" has lost its row.
 * "#failed KEY" says that a message was new when its work failed.
 */
record InboxTable(KeyTable keys, long horizonMs) {
  private static final long DAY_MS = Duration.ofDays(1).toMillis();

  /** For a key that this transaction has just inserted. */
  boolean mayHaveBeenPruned(Db db, String key, long releasedMs) throws SQLException {
    // A young message costs no statement. The day allows for instances with a shorter horizon.
    long ageMs = System.currentTimeMillis() - releasedMs;
    if (releasedMs == 0 || ageMs < Math.min(horizonMs / 2, DAY_MS)) {
      return false;
    }
    List<Entry> pruned = keys.select(db, "id = ?", prunedRowOf(key));
    // Unlike a SELECT, the DELETE cannot find a row that was pruned after the snapshot.
    return !pruned.isEmpty() && releasedMs < pruned.get(0).atMs()
        && keys.delete(db, List.of(failedRowOf(key))) == 0;
  }

  boolean noteFailure(Db db, String key) throws SQLException {
    return Transactions.readCommitted(db, () -> keys.insert(db, failedRowOf(key)));
  }

  /** By a hash, not a count, so that short-lived processes take their turns too. */
  static boolean hasTurn(String key) {
    return Math.floorMod(key.hashCode(), OldKeys.KEYS_PER_STEP) == 0;
  }

  /** Counts back from the message in hand, so that a group that lags has no backlog in doubt. */
  int pruneStep(Db db, String key, long releasedMs) throws SQLException {
    OldKeys range = under(groupAndTopicOf(key), Math.min(releasedMs, System.currentTimeMillis()));
    return forget(db, range, Transactions.readCommitted(db, () -> range.nextPage(db)).old());
  }

  long prune(Db db, String group) throws SQLException {
    long count = 0;
    OldKeys rest = under(group, System.currentTimeMillis());
    while (rest != null) {
      OldKeys range = rest;
      OldKeys.Page page = Transactions.readCommitted(db, () -> range.firstPage(db));
      count += forget(db, range, page.old());
      rest = page.rest();
    }
    return count;
  }

  private OldKeys under(String prefix, long nowMs) {
    return new OldKeys(keys, prefix + " ", prefix + "!", nowMs - horizonMs);
  }

  /** A TCC participant's try, in another language's inbox, goes only together with its ending. */
  private int forget(Db db, OldKeys range, List<Entry> old) throws SQLException {
    List<String> expired =
        old.stream().map(Entry::key).filter(key -> !key.contains(" #try ")).toList();
    if (expired.isEmpty()) {
      return 0;
    }
    Map<String, Long> pruned = new TreeMap<>();
    // The tenth allows for a consumer's clock that was behind the broker's.
    old.stream().filter(row -> !isTcc(row.key())).forEach(
        row -> pruned.merge(prunedRowOf(row.key()), row.atMs() + horizonMs / 10, Math::max));
    // In a transaction before, so that a handler that misses a key has the row in its snapshot.
    Transactions.readCommitted(db, () -> {
      for (Map.Entry<String, Long> row : pruned.entrySet()) {
        raise(db, row.getKey(), row.getValue());
      }
      return null;
    });
    return Transactions.readCommitted(db, () -> {
      List<String> deleted = range.delete(db, expired);
      keys.delete(db, deleted.stream().map(InboxTable::companionOf).toList());
      return deleted.size();
    });
  }

  private void raise(Db db, String row, long atMs) throws SQLException {
    List<Entry> found = keys.select(db, "id = ?", row);
    if (!found.isEmpty() && found.get(0).atMs() >= atMs) {
      return;
    }
    boolean isOurs = found.isEmpty()
        ? keys.insert(db, row)
        : keys.tryLock(db, List.of(row)).stream().anyMatch(locked -> locked.atMs() < atMs);
    if (!isOurs) {
      throw Transactions.tryAgain("another instance is pruning the same keys");
    }
    db.update("UPDATE " + keys.name() + " SET at_ms = ? WHERE id = ?", atMs, row);
  }

  private static boolean isTcc(String key) {
    return key.contains(" #");
  }

  private static String companionOf(String key) {
    return isTcc(key) ? key.replaceFirst(" #\\S+ ", " #try ") : failedRowOf(key);
  }

  private static String groupAndTopicOf(String key) {
    return key.substring(0, key.lastIndexOf(' '));
  }

  private static String prunedRowOf(String key) {
    return "#pruned " + groupAndTopicOf(key);
  }

  private static String failedRowOf(String key) {
    return "#failed " + key;
  }
}
