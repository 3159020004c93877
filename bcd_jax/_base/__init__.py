"""Errors, checks, wording, the machine and compilation: what every layer may use."""
