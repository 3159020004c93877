"""Checks of a table and of a posterior, and the recalibration that follows from them."""
