"""The study of Schwabe et al.: which sweeps make which figure, and the claims checked on them."""
