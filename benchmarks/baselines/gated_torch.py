"""MM and CM in plain PyTorch, one run at a time."""

import torch
from torch.nn import functional

from benchmarks.baselines.pair_torch import Pair


def run(
    seed: int,
    model: str,
    epsilon: float = 1.0,
    lam: float = 0.2,
    categories: int = 5,
    epochs: int = 300,
    batches: int = 32,
    rows: int = 128,
) -> float:
    """The final c1."""
    pair = Pair(seed, epsilon, categories)
    z = torch.full((2,), 0.5, requires_grad=True)
    if model == "mm":
        weights = torch.full((categories,), 1 / categories)
    else:
        weights = (2 * torch.rand(categories, categories) - 1) / categories**0.5
    optimizer = torch.optim.Adam([z, weights.requires_grad_()], lr=0.1)

    for _ in range(epochs):
        all_x1, all_x2 = pair.sample(batches * rows)
        for x1, x2 in zip(all_x1.split(rows), all_x2.split(rows), strict=True):
            c = functional.gumbel_softmax(z.expand(rows, 2), tau=2)
            from_x1, from_x2 = (
                (weights, weights) if model == "mm" else (weights.T[x1], weights.T[x2])
            )
            loss = functional.cross_entropy(c[:, 1:] * from_x2, x1)
            loss = loss + functional.cross_entropy(c[:, :1] * from_x1, x2)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        pair.intervene(lam)
    return z.softmax(0)[0].item()
