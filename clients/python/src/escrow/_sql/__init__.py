"""The database drivers, and the table of keys behind the guard and the inbox."""
