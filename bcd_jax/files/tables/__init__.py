"""A user's file as a table."""
