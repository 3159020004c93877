"""From named columns of cells to a checked table."""
