"""One column given its parents: its evidence, its fit, and predictions from it."""
