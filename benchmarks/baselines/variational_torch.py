"""The poster's learner in plain PyTorch, with all variables' networks in batched contractions."""

import numpy as np
import torch
from torch import Tensor

_ROWS, _GRAPHS, _HIDDEN, _TEMPERATURE = 128, 8, 8, 2.0
_STEPS = 30, 15  # on the mean and on the variance


def _network(variables: int) -> list[Tensor]:
    """Curves, the tanh layer's inner weights, its shifts and outer weights, and a level."""
    units = variables, _HIDDEN
    weights = [
        torch.zeros(variables, variables, 7),
        0.3 * torch.randn(*units, variables),
        torch.randn(*units, 1),
        torch.zeros(units),
        torch.zeros(variables, 1),
    ]
    return [weight.requires_grad_() for weight in weights]


def _output(network: list[Tensor], features: Tensor, masks: Tensor) -> Tensor:
    curves, inner, shifts, outer, level = network
    additive = (masks * torch.bmm(curves, features)).sum(0)
    hidden = torch.baddbmm(shifts, inner, masks.transpose(0, 1) * features[:, 0]).tanh()
    return level + additive + (outer[..., None] * hidden).sum(1)


def _graphs(positions: Tensor, logits: Tensor) -> Tensor:
    """[2, cause, effect, rows]"""
    variables = len(positions)
    keys = positions + torch.empty(_GRAPHS, variables).exponential_().log()
    ordered, places = keys.sort()
    soft = (-(ordered[..., None] - keys[:, None]).abs() / _TEMPERATURE).softmax(-1)
    order = torch.eye(variables)[places] + soft - soft.detach()
    earlier = order.mT @ torch.ones(variables, variables).triu(1) @ order
    noisy = logits + torch.rand(_GRAPHS, *logits.shape).logit(1e-7)
    soft = (noisy / _TEMPERATURE).sigmoid()
    graphs = earlier[:, None] * ((noisy > 0) + soft - soft.detach()) * (1 - torch.eye(variables))
    return graphs.permute(1, 2, 3, 0).tile(_ROWS // _GRAPHS)


def run(seed: int, rows: np.ndarray, rounds: int) -> float:
    """The mean probability of an edge of either kind."""
    torch.manual_seed(seed)
    columns = torch.tensor((rows - rows.mean(0)) / rows.std(0)).float().T.clip(-4, 4)
    variables, count = columns.shape
    bumps = 2 * (-((columns[:, None] - torch.linspace(-2.5, 2.5, 6)[:, None]) ** 2) / 1.5).exp()
    features = torch.cat([columns[:, None], bumps], 1)
    features -= features.mean(-1, keepdim=True)
    networks = _network(variables), _network(variables)
    logits = [torch.zeros(variables, variables, requires_grad=True) for _ in networks]
    positions, others = torch.zeros(variables, requires_grad=True), 1 - torch.eye(variables)
    groups = [networks[0], [logits[0]], [positions]], [networks[1], [logits[1]]]
    adams = [torch.optim.Adam([{"params": part} for part in group]) for group in groups]

    def loss(moment: int) -> Tensor:
        batch, both = torch.randint(count, (_ROWS,)), torch.stack(logits)
        masks, inputs = _graphs(positions, both), features[..., batch]
        mean, raw = (_output(one, inputs, mask) for one, mask in zip(networks, masks, strict=True))
        scale = 0.01 + raw.clip(max=10).exp()
        if moment == 0:
            mean.register_hook(lambda slope: slope * scale.detach() ** 2)
        cells = ((columns[:, batch] - mean) / scale) ** 2 / 2 + scale.log()
        chance, prior = both.sigmoid(), 1 / (1 + variables)
        divergence = (
            chance * (chance / prior).log() + (1 - chance) * ((1 - chance) / (1 - prior)).log()
        )
        squares = sum(network[at].square().sum() for network in networks for at in (0, 1, 3))
        return cells.sum() / _ROWS + (2 * (divergence * others).sum() + 8 * squares) / count

    for done in range(rounds):
        for moment, adam in enumerate(adams):
            rates = 0.01, 0.03 * (done >= 3), 0.03 * (done >= 6)
            for part, rate in zip(adam.param_groups, rates, strict=False):
                part["lr"] = rate
            for _ in range(_STEPS[moment]):
                adam.zero_grad()
                loss(moment).backward(inputs=[one for part in groups[moment] for one in part])
                adam.step()
    earlier = (positions - positions[:, None]).sigmoid() * others
    return (earlier * torch.stack(logits).sigmoid()).mean().item()
