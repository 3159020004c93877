"""Sweeps on disk, finished or not."""
