"""Grids of runs: planned, executed in chunks, labelled and stored."""
