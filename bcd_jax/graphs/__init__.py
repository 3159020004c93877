"""Graphs as checked arrays: knowledge, paths, selection and metrics."""
