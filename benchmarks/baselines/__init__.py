"""Plain versions of the learners, to time the product against. They share no code with it."""
