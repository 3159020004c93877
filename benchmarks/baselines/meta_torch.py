"""The meta-transfer objective in plain PyTorch, one run at a time."""

import torch
from torch.nn import functional

from benchmarks.baselines.pair_torch import Pair


def run(seed: int, lam: float = 0.2, episodes: int = 1000, steps: int = 2, rows: int = 10) -> float:
    """The final σ(γ)."""
    pair = Pair(seed)
    joint = pair.cause[:, None] * pair.mechanism
    exact = [joint.sum(1), pair.mechanism, joint.sum(0), (joint / joint.sum(0)).T]
    a, a_given, b, b_given = tables = [table.log().requires_grad_() for table in exact]
    start = [table.detach().clone() for table in tables]
    gamma = torch.zeros((), dtype=torch.float64, requires_grad=True)
    inner, outer = torch.optim.SGD(tables, lr=0.1), torch.optim.RMSprop([gamma], lr=0.01)
    for _ in range(episodes):
        with torch.no_grad():
            for table, values in zip(tables, start, strict=True):
                table.copy_(values)
        pair.intervene(lam)
        regret = torch.zeros(())
        for _ in range(steps):
            x1, x2 = pair.sample(rows)
            forward = (a.log_softmax(0)[x1] + a_given.log_softmax(1)[x1, x2]).sum()
            backward = (b.log_softmax(0)[x2] + b_given.log_softmax(1)[x2, x1]).sum()
            regret = regret - torch.logaddexp(
                functional.logsigmoid(gamma) + forward.detach(),
                functional.logsigmoid(-gamma) + backward.detach(),
            )
            inner.zero_grad()
            (-(forward + backward) / rows).backward()
            inner.step()
        outer.zero_grad()
        regret.backward()
        outer.step()
    return gamma.sigmoid().item()
