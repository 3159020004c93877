"""The posterior over graphs from local evidence and a sum over orders."""
