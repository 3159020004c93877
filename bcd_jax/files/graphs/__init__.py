"""Graphs from and to the files of other programs."""
