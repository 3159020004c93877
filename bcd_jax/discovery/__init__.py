"""From a table to a distribution over graphs, with findings."""
