"""Chikahara's variational learner of mean and variance graphs."""
