"""Users' files in, checked arrays out. docs/tables.md describes what is accepted."""
