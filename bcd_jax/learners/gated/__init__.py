"""MM and CM: one set of weights, shared by both directions through a Gumbel-softmax gate."""
