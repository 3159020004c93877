"""From a table to a posterior over graphs, with warnings and files."""
