"""Which column to intervene on next, by the information about the graph that it would give.

Setting a column at random shows which of its neighbours follow it: those are its children. So the
experiment is a noisy reading Y of the target's row in the graph G, and its expected gain is

    I(G; Y) = E log p(Y | G) − E log p(Y)

over the posterior's samples (Lindley 1956; Tong and Koller 2001). What Y implies for other edges is
in the samples already, so Meek's rules need no place here.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import TIME
from bcd_jax.graphs.paths import descendants

_CRITICAL = 2.5  # standard errors, from which a child is seen to follow
_FALSE_ALARM = float(special.ndtr(-_CRITICAL))
_LEAST_OPEN = 0.05  # the probability of the less likely direction
_READINGS = 1000
_LEAST_SETTLED = 0.1  # bits, for a pair to be named as a question


class Question(NamedTuple):
    """A pair of columns, with the likelier cause first."""

    first: str
    second: str
    forward: float  # the probability of first → second
    backward: float
    gain: float  # the bits by which the entropy of the pair's three states is expected to fall

    @property
    def is_about_direction(self) -> bool:
        return 0 < self.backward >= 1 - self.forward - self.backward


class Suggestion(NamedTuple):
    target: str
    expected_gain: float  # bits
    questions: list[Question]  # that it would do most to settle


def suggestions(
    random: np.random.Generator,
    graphs: GraphDistribution,
    targets: Iterable[int],
    rows: int,
    rows_so_far: Mapping[str, int],
) -> list[Suggestion]:
    """The best first, for an experiment with so many `rows`."""
    samples, names, found = graphs.samples["any"], graphs.names, []
    pairs = _open_pairs(chances := samples.mean(axis=0))
    # An edge with a lag may be unreal, but its reverse is no rival.
    rivals = chances if graphs.grounds is None else chances * (graphs.grounds.T != TIME)
    first, second = pairs.T
    states = np.stack([samples[:, first, second], samples[:, second, first]]).astype(np.float32)
    for target in targets:
        name = names[target]
        # What an earlier experiment on this column left open is hard to see with another one.
        power = _power(graphs, target, rows) * rows / (rows + rows_so_far.get(name, 0))
        gain, gains = _gains(random, samples[:, target], power.clip(_FALSE_ALARM), states)
        gains *= _within_reach(pairs, chances, target)
        questions = [
            Question(names[a], names[b], float(chances[a, b]), float(rivals[b, a]), float(bits))
            for (a, b), bits in zip(pairs, gains, strict=True)
            if bits >= _LEAST_SETTLED
        ]
        questions.sort(key=lambda question: -question.gain)
        found.append(Suggestion(name, gain, questions))
    return sorted(found, key=lambda one: (-round(one.expected_gain, 9), one.target))


def _open_pairs(chances: np.ndarray) -> np.ndarray:
    """[pairs, 2], with the likelier cause first."""
    pairs = np.argwhere(np.triu(_entropy(np.stack([chances, chances.T])) >= _LEAST_SETTLED, 1))
    turned = chances[*pairs.T] < chances.T[*pairs.T]
    return np.where(turned[:, None], pairs[:, ::-1], pairs)


def _within_reach(pairs: np.ndarray, chances: np.ndarray, target: int) -> np.ndarray:
    """The pairs at the target, and those whose open direction hangs on one of its own.

    Any other goes with the reading only by chance, which among few samples can look like a gain.
    """
    is_open = np.minimum(chances, chances.T) >= _LEAST_OPEN
    joined = descendants(is_open[None], target)[0]
    return (pairs == target).any(axis=1) | (is_open[*pairs.T] & joined[pairs].all(axis=1))


def _power(graphs: GraphDistribution, target: int, rows: int) -> np.ndarray:
    """For each column, the chance that it is seen to follow the target, if it is its child.

    A link without a strength is taken to be as likely to show as it is to exist.
    """
    power = graphs.link_probabilities[target].copy()
    for other in range(len(power)):
        for ends in (other, target), (target, other):
            if one := graphs.influences.get(("any", *ends)):
                power[other] = special.ndtr(one.strength * np.sqrt(rows) - _CRITICAL)
    return power.clip(max=1 - _FALSE_ALARM)


def _gains(
    random: np.random.Generator, children: np.ndarray, power: np.ndarray, states: np.ndarray
) -> tuple[float, np.ndarray]:
    """About the graph, and about each pair, whose two directions are in `states` [2, S, pairs].

    Samples with the same `children` [S, N] give the same readings, and so are taken together.
    """
    varies = children.any(axis=0) & ~children.all(axis=0) & (power > _FALSE_ALARM)
    if not varies.any():
        return 0.0, np.zeros(states.shape[2])
    sets, which, counts = np.unique(
        children[:, varies], return_inverse=True, return_counts=True, axis=0
    )
    prior, follows = counts / counts.sum(), np.where(sets, power[varies], _FALSE_ALARM)
    true = prior.cumsum().searchsorted((np.arange(_READINGS) + 0.5) / _READINGS)
    # Each column's luck is spread evenly over the readings, which steadies the average.
    evenly = np.tile((np.arange(_READINGS)[:, None] + 0.5) / _READINGS, varies.sum())
    readings = random.permuted(evenly, axis=0) < follows[true]
    logs = readings @ np.log(follows).T + ~readings @ np.log1p(-follows).T + np.log(prior)
    after = special.softmax(logs, axis=1)
    gain = special.rel_entr(after, prior).sum(axis=1).mean() / np.log(2)

    in_set = (which.ravel() == np.arange(len(sets))[:, None]).astype(np.float32)
    chances = after @ (in_set @ states / counts[:, None])
    return float(gain), _entropy(chances.mean(axis=1)) - _entropy(chances).mean(axis=0)


def _entropy(directions: np.ndarray) -> np.ndarray:
    """In bits, of no edge and the two directions, whose probabilities are [2, …].

    In a series they may add up to more than 1, and what they then share is feedback.
    """
    total = directions.sum(axis=0)
    alone = directions - (total - 1).clip(0)
    return (special.entr(alone.clip(0)).sum(axis=0) + special.entr(abs(1 - total))) / np.log(2)
