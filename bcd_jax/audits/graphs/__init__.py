"""The audit of methods that take a table and return a graph. docs/audit.md has its design."""
