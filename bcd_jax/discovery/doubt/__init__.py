"""The default posterior of `order`, which allows for its own model being wrong."""
