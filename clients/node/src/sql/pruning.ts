// Deleting old keys in steps. A step reads one page of the primary key, so it costs the same in a table of any size.
// All of these run in the caller's READ COMMITTED transaction, and pass over what others have locked.
import type { Sql } from './database';
import type { KeyRow, KeyTable } from './key-table';

export const PAGE_ROWS = 256;
/** A step for this many new keys reads four rows for each. */
export const KEYS_PER_STEP = 64;

const CURSOR = '#cursor ';

/** The keys between two bounds that were inserted before `cutoffMs`. */
export interface OldKeys {
  after: string;
  before: string;
  cutoffMs: number;
}

export interface KeyPage {
  old: KeyRow[];
  /** Where the next page begins, if there is one. */
  next?: string;
}

export async function readPage(sql: Sql, table: KeyTable, { after, before, cutoffMs }: OldKeys): Promise<KeyPage> {
  // With the time in the WHERE clause, a table without old keys would be read to its end.
  const rows = await table.select(sql, `id > ? AND id < ? ORDER BY id LIMIT ${PAGE_ROWS}`, [after, before]);
  return { old: rows.filter(({ atMs }) => atMs < cutoffMs), next: rows[PAGE_ROWS - 1]?.key };
}

/** The page after the one that any instance read last, or the first again. */
export async function readNextPage(sql: Sql, table: KeyTable, range: OldKeys): Promise<KeyPage> {
  const [cursor] = await table.select(sql, 'id >= ? AND id < ? ORDER BY id LIMIT 1', [
    CURSOR + range.after,
    CURSOR + range.before,
  ]);
  if (cursor && (await table.tryLock(sql, [cursor.key])).length === 0) return { old: [] };
  const after = cursor?.key.slice(CURSOR.length) ?? range.after;
  const page = await readPage(sql, table, { ...range, after });
  // The cursor stays between rounds, since only a row that exists can be passed over when locked.
  const next = page.next ?? range.after;
  if (next !== after) {
    await table.delete(sql, [CURSOR + after]);
    await table.insert(sql, CURSOR + next);
  }
  return page;
}

/** Has `forget` delete the old rows of each page that `read` gives, and counts them. */
export async function pruneAll(
  range: OldKeys,
  read: (rest: OldKeys) => Promise<KeyPage>,
  forget: (old: KeyRow[]) => Promise<number>,
): Promise<number> {
  let count = 0;
  for (let after: string | undefined = range.after; after !== undefined;) {
    const page: KeyPage = await read({ ...range, after });
    count += await forget(page.old);
    after = page.next;
  }
  return count;
}

/** Deletes those of the keys that are still from before `cutoffMs`, and gives them. */
export async function deleteOld(
  sql: Sql,
  table: KeyTable,
  keys: readonly string[],
  cutoffMs: number,
): Promise<string[]> {
  const old = (await table.tryLock(sql, keys)).filter(({ atMs }) => atMs < cutoffMs).map(({ key }) => key);
  await table.delete(sql, old);
  return old;
}
