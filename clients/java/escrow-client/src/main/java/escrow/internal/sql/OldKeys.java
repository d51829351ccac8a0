package escrow.internal.sql;

import escrow.internal.sql.KeyTable.Entry;
import java.sql.SQLException;
import java.util.List;

/**
 * A table's keys between two bounds that were inserted before a time, for pruning in steps. A step
 * reads one page of the primary key, so it costs the same in a table of any size.
 *
 * <p>All runs in the caller's READ COMMITTED transaction, and passes over what others have locked.
 */
public record OldKeys(KeyTable table, String after, String before, long cutoffMs) {
  public static final int PAGE_ROWS = 256;
  /** A step for this many new keys reads four rows for each. */
  public static final int KEYS_PER_STEP = 64;

  private static final String CURSOR = "#cursor ";

  /**
   * A step's result.
   *
   * @param old those of the page's rows that are old
   * @param rest what follows the page, or null after the last
   */
  public record Page(List<Entry> old, OldKeys rest) {}

  public Page firstPage(Db db) throws SQLException {
    // With the time in the WHERE clause, a table without old keys would be read to its end.
    List<Entry> rows =
        table.select(db, "id > ? AND id < ? ORDER BY id LIMIT " + PAGE_ROWS, after, before);
    return new Page(rows.stream().filter(row -> row.atMs() < cutoffMs).toList(),
        rows.size() == PAGE_ROWS ? from(rows.get(PAGE_ROWS - 1).key()) : null);
  }

  /**
   * The page after the one that the last caller got, or the first again after the last. The place
   * is kept in the table, so that instances share the work and a restart loses none of it.
   */
  public Page nextPage(Db db) throws SQLException {
    List<Entry> cursors = table.select(
        db, "id >= ? AND id < ? ORDER BY id LIMIT 1", CURSOR + after, CURSOR + before);
    String place = cursors.isEmpty() ? after : cursors.get(0).key().substring(CURSOR.length());
    if (!cursors.isEmpty() && table.tryLock(db, List.of(CURSOR + place)).isEmpty()) {
      return new Page(List.of(), null);
    }
    Page page = from(place).firstPage(db);
    // The row stays between rounds, since only one that exists can be passed over when locked.
    String next = page.rest() == null ? after : page.rest().after();
    if (!next.equals(place)) {
      table.delete(db, List.of(CURSOR + place));
      table.insert(db, CURSOR + next);
    }
    return page;
  }

  /** Deletes those of the keys that are still old, and gives them. */
  public List<String> delete(Db db, List<String> keys) throws SQLException {
    List<String> old = table.tryLock(db, keys).stream()
        .filter(row -> row.atMs() < cutoffMs)
        .map(Entry::key)
        .toList();
    table.delete(db, old);
    return old;
  }

  private OldKeys from(String key) {
    return new OldKeys(table, key, before, cutoffMs);
  }
}
