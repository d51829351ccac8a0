"""A guard within one process. docs/client-contract.md specifies its rules."""
