"""A producer within one process: its identity, its send buffer and its check-backs."""
