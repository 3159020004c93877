"""ENCO in plain PyTorch, with every layer a batched contraction over the variables."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from bcd_jax.learners import GraphENCO
from bcd_jax.simulate import Experiments
from benchmarks.baselines.pair_torch import Pair

_ROWS = 128
_GRAPHS_AT_ONCE = 10  # all at once overflow the cache, which is slower


class ENCO:
    def __init__(self, variables: int, categories: int, hidden: int) -> None:
        def uniform(inputs: int, outputs: int) -> Tensor:
            return (2 * torch.rand(variables, inputs, outputs) - 1) * (6 / inputs / outputs) ** 0.5

        self.categories = categories
        self.weights = [
            torch.randn(variables, variables, categories, hidden) * 2 / variables**0.5,
            uniform(hidden, hidden),
            uniform(hidden, categories),
            *(torch.zeros(variables, 1, size) for size in (hidden, hidden, categories)),
        ]
        self.adam = torch.optim.Adam([weight.requires_grad_() for weight in self.weights], lr=5e-3)
        self.gamma, self.theta, self.count, self.mean, self.square = (
            torch.zeros(variables, variables) for _ in range(5)
        )
        self.gamma_adam = torch.optim.Adam([self.gamma], lr=0.02, betas=(0.9, 0.9))

    def epoch(
        self,
        batches: Iterator[Tensor],
        experiment: Callable[[], tuple[int, Tensor]],
        distribution_steps: int,
        graphs: int,
    ) -> None:
        for _ in range(distribution_steps):
            rows = next(batches)
            values = functional.one_hot(rows, self.categories).float()
            masks = self._masks(len(rows)).permute(2, 0, 1)
            sums = torch.einsum("jrik,jikh->jrh", masks[..., None] * values, self.weights[0])
            self.adam.zero_grad()
            self._losses(sums, rows.T).mean().backward()
            self.adam.step()
        with torch.no_grad():
            for _ in range(100):
                self._graph_step(*experiment(), graphs)

    def _masks(self, count: int) -> Tensor:
        edges = (self.gamma.sigmoid() * self.theta.sigmoid()).fill_diagonal_(0)
        return (torch.rand(count, *edges.shape) < edges).float()

    def _losses(self, sums: Tensor, values: Tensor) -> Tensor:
        _, middle, output, *biases = self.weights
        hidden = functional.leaky_relu(sums + biases[0], 0.1)
        hidden = functional.leaky_relu(torch.baddbmm(biases[1], hidden, middle), 0.1)
        logits = torch.baddbmm(biases[2], hidden, output)
        return functional.cross_entropy(logits.mT, values, reduction="none")

    def _graph_step(self, target: int, rows: Tensor, graphs: int) -> None:
        variables = rows.shape[1]
        embedded = self.weights[0][:, torch.arange(variables)[:, None], rows.T]
        masks, parts = self._masks(graphs), []
        for some in masks.split(_GRAPHS_AT_ONCE if variables > 2 else graphs):
            sums = torch.einsum("mij,jirh->jmrh", some, embedded).flatten(1, 2)
            losses = self._losses(sums, rows.T.repeat(1, len(some)))
            parts.append(losses.view(variables, len(some), -1).mean(2).T)
        losses, present = torch.cat(parts)[:, None], masks.sum(0)
        known = (present > 0) & (present < graphs)
        effects = (masks * losses).sum(0) / present - ((1 - masks) * losses).sum(0) / (
            graphs - present
        )
        exists, points = self.gamma.sigmoid(), self.theta.sigmoid()
        hit = torch.arange(variables) == target

        self.gamma.grad = torch.where(
            known & ~hit, exists * (1 - exists) * points * (effects + 0.004), 0
        )
        self.gamma_adam.step()
        pull = torch.where(known & hit[:, None], points * (1 - points) * exists * effects, 0)
        slope, active = pull - pull.T, hit | hit[:, None]
        self.count += active
        self.mean = torch.where(active, 0.9 * self.mean + 0.1 * slope, self.mean)
        self.square = torch.where(active, 0.999 * self.square + 0.001 * slope**2, self.square)
        spread = (self.square / (1 - 0.999**self.count)).sqrt() + 1e-8
        self.theta -= torch.where(active, 0.1 * self.mean / (1 - 0.9**self.count) / spread, 0)


def _batches(rows: Tensor) -> Iterator[Tensor]:
    while True:
        yield from rows[torch.randperm(len(rows))].split(_ROWS)[: len(rows) // _ROWS]


def run(seed: int, lam: float = 0.2, epochs: int = 3) -> float:
    """The final σ(γ12) on a pair, at the reduced budget."""
    pair = Pair(seed)
    model, batches = ENCO(2, pair.categories, 32), _batches(torch.stack(pair.sample(5000), 1))
    for _ in range(epochs):
        model.epoch(
            batches, lambda: (pair.intervene(lam), torch.stack(pair.sample(_ROWS), 1)), 200, 20
        )
    return model.gamma[0, 1].sigmoid().item()


def on_table(seed: int, data: Experiments, settings: GraphENCO) -> float:
    """The mean probability of an edge."""
    torch.manual_seed(seed)
    variables, experiments = len(data.counts), torch.tensor(data.interventional).long()
    targets = (int(target) for _ in itertools.count() for target in torch.randperm(variables))

    def experiment() -> tuple[int, Tensor]:
        target = next(targets)
        return target, next(_batches(experiments[target]))

    model = ENCO(variables, int(experiments.max()) + 1, settings.hidden)
    batches = _batches(torch.tensor(data.observational).long())
    for _ in range(settings.epochs):
        model.epoch(batches, experiment, settings.distribution_steps, settings.graphs)
    return (model.gamma.sigmoid() * model.theta.sigmoid()).fill_diagonal_(0).mean().item()
