"""A Dirichlet pair under continuing interventions, for the PyTorch baselines."""

import numpy as np
import torch


class Pair:
    def __init__(self, seed: int, epsilon: float = 1.0, categories: int = 5) -> None:
        torch.manual_seed(seed)
        self.generator, self.categories = np.random.default_rng(seed), categories
        self.cause = self._dirichlet(1, 1)[0]
        self.effect = self.mechanism = self._dirichlet(1 / (epsilon * categories), categories)

    def intervene(self, lam: float) -> int:
        """Returns the target."""
        if self.generator.random() < lam:
            self.effect = self._dirichlet(1, 1).expand(self.categories, -1)
            return 1
        self.cause, self.effect = self._dirichlet(1, 1)[0], self.mechanism
        return 0

    def sample(self, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        x1 = torch.multinomial(self.cause, rows, replacement=True)
        return x1, torch.multinomial(self.effect[x1], 1)[:, 0]

    def _dirichlet(self, concentration: float, count: int) -> torch.Tensor:
        return torch.tensor(
            self.generator.dirichlet(np.full(self.categories, concentration), count)
        )
