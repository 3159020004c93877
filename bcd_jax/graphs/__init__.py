"""Posteriors over graphs, prior knowledge, metrics and export. Matrices are row = cause."""
