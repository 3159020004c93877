"""Whether a method follows the two biases instead of the causes."""
