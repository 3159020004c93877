"""The terms of an outcome's regression on a cause and on the columns that are adjusted for.

Each is a function of the cause times a function of the other columns. Beside the columns' own there
are those of two summaries of them: the *propensity*, which predicts the cause, and the *prognosis*,
which predicts the outcome. Whatever bends with the propensity cannot confound (Little and An 2004).
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.effects.ridge import FREE, Ridge
from bcd_jax.effects.rows import Functions, Rows
from bcd_jax.mechanisms.basis import Curves
from bcd_jax.mechanisms.marginal import Marginal

# The kinds of group, beside FREE. Those from OF_A_SUMMARY on bear directly on the effect.
_LINES, _CURVES, _PAIRS, _BY_LINES, _BY_CURVES = range(1, 6)
OF_A_SUMMARY, BY_A_SUMMARY, OTHER_LINE_OF_THE_CAUSE, CURVES_OF_THE_CAUSE = range(6, 10)

_MOST_CURVES, _FEWEST_CURVES = 8, 2  # of a column
_MAIN_TERMS, _CROSSED_TERMS, _PAIRED_COLUMNS = 160, 160, 6  # about 0.5 s for each fit of 5000 rows
_CUTS, _MOST_STEPS = 100, 6  # the first are tried for each step
_LEAST_STEP_GAIN = 7.0  # nats: odds of 10 to 1 against a step, and of 100 to 1 against each cut
_NEARBY_CUTS = 3  # on each side, over which the noise beside one is averaged
_MOST_POINTS = 500  # over which a summary's curves are made orthogonal


class _Group(NamedTuple):
    kind: int
    of_cause: Sequence[int]  # places among the functions of the cause, of which 0 is a constant
    of_others: Sequence[int]  # likewise


class Surface:
    """It is built in steps, since each fit says which further terms are worth having.

    Attributes:
        propensity: [rows] It rises with the cause, or with the chance of the second of the `pair`.
        ridge: Of the terms, tuned to the responses.
    """

    def __init__(
        self,
        rows: Rows,
        cause: int,
        adjusted: Sequence[int],
        points: np.ndarray,
        pair: Sequence[int],
        responses: np.ndarray,
    ) -> None:
        """`pair` are two places among the `points` of the cause. `responses` are standard."""
        self._rows, self._count = rows, len(rows.values)
        self._others = [np.ones(self._count)]
        self._groups = [_Group(FREE, [0], [0])]
        curves = int(np.clip(_MAIN_TERMS // max(len(adjusted), 1), _FEWEST_CURVES, _MOST_CURVES))
        places = [self._add_column(column, curves) for column in adjusted]

        # The functions of the cause are held at its rows, and then at the points.
        everywhere = np.append(rows.values[:, cause], points)
        self._cause, self.propensity = np.ones((1, len(everywhere))), np.zeros(self._count)
        if is_number := rows.is_number(cause, points):
            at_points = Functions.of(rows.causes[cause], points)
            own = Functions(*map(np.hstack, zip(rows.functions(cause), at_points, strict=True)))
            sides = own.lines[0]
        else:
            indicators = 1.0 * (everywhere == points[:, None])
            own = Functions(indicators[1:], indicators[:0], indicators[:0])
            sides = indicators[pair[1]] - indicators[pair[0]]
        if adjusted:
            target = rows.standard(sides[: self._count])[0][None]
            self.propensity = (self._fitted(target).coefficients(target) @ self.ridge.terms)[0]

        functions = np.vstack(own)
        centres = np.average(functions[:, : self._count], 1, rows.weights, keepdims=True)
        self._cause = np.vstack([self._cause, functions - centres])
        ends = np.cumsum([1, *map(len, own)])
        lines, other_line, bends = itertools.starmap(range, itertools.pairwise(ends))
        self._groups += [
            _Group(FREE, lines, [0]),
            _Group(OTHER_LINE_OF_THE_CAUSE, other_line, [0]),
            _Group(CURVES_OF_THE_CAUSE, bends, [0]),
        ]
        self._fitted(responses)
        if adjusted:
            self._add_interactions(places, lines, bends[:_FEWEST_CURVES], responses)
        for _ in range(_MOST_STEPS * is_number):
            if (cut := _cut(self.ridge, rows, cause, responses[:1])) is None:
                break
            self._groups.append(_Group(FREE, [len(self._cause)], [0]))
            self._cause = np.vstack([self._cause, everywhere > cut])
            self._fitted(responses)

    def at_points(self, coefficients: np.ndarray) -> np.ndarray:
        """The prediction [points, rows], with the cause set to each point."""
        matrix = np.zeros((len(self._cause), len(self._others)))
        np.add.at(matrix, (self._of_cause, self._of_others), coefficients)
        return self._cause[:, self._count :].T @ matrix @ self._stacked

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """The terms' weighted sums [points, terms], for weights [rows] or [points, rows]."""
        of_cause = self._cause[self._of_cause, self._count :].T
        return of_cause * (weights @ self._stacked.T)[..., self._of_others]

    def _place(self, functions: np.ndarray) -> range:
        first, weights = len(self._others), self._rows.population
        self._others += list(functions - (functions @ weights / weights.sum())[:, None])
        return range(first, len(self._others))

    def _add_column(self, column: int, curves: int) -> tuple[range, range, range]:
        """A penalty on a group's level would let the differences between groups into the effect."""
        functions = self._rows.functions(column)
        of_lines = FREE if column in self._rows.levels else _LINES
        parts = functions.lines, functions.other_line, functions.curves[:curves]
        lines, other_line, bends = map(self._place, parts)
        for kind, own in (of_lines, lines), (_CURVES, other_line), (_CURVES, bends):
            self._groups.append(_Group(kind, [0], own))
        return lines, other_line, bends

    def _add_interactions(
        self,
        places: list[tuple[range, range, range]],
        lines: range,
        bends: range,
        responses: np.ndarray,
    ) -> None:
        """For the columns that matter most in the additive fit, and for the two summaries."""
        coefficients, terms = self.ridge.coefficients(responses), self.ridge.terms
        owned = [np.isin(self._of_others, list(itertools.chain(*own))) for own in places]
        parts = np.array([coefficients[:, own] @ terms[own] for own in owned])
        ranked = [places[i] for i in np.argsort(-np.sum(parts**2 @ self._rows.weights, axis=1))]
        prognosis = max(parts.sum(axis=0), key=np.std)

        for summary, kind in (self.propensity, FREE), (prognosis, _LINES):
            if len((marginal := Marginal.of(summary.round(9))).values) > 2:
                functions = Functions.of(Curves.of(marginal.grouped(_MOST_POINTS)), summary)
                line, curves = map(self._place, (functions.lines, functions.curves[:_MOST_CURVES]))
                self._groups += [
                    _Group(kind, [0], line),
                    _Group(OF_A_SUMMARY, [0], curves),
                    _Group(BY_A_SUMMARY, lines, line),
                    _Group(BY_A_SUMMARY, lines, curves[:4]),
                    _Group(_BY_CURVES, bends, [*line, *curves[:_FEWEST_CURVES]]),
                ]
        room = _CROSSED_TERMS
        for line, _, curves in ranked:
            groups = [
                _Group(_BY_LINES if len(places) > 1 else BY_A_SUMMARY, lines, line),
                _Group(_BY_CURVES, lines, curves[:4]),
                _Group(_BY_CURVES, bends, line),
            ]
            if (size := sum(len(one.of_cause) * len(one.of_others) for one in groups)) <= room:
                self._groups, room = self._groups + groups, room - size
        few = [line for line, *_ in ranked if len(line) <= 3][:_PAIRED_COLUMNS]
        for pair in itertools.combinations(few, 2):
            products = [self._others[a] * self._others[b] for a, b in itertools.product(*pair)]
            self._groups.append(_Group(_PAIRS, [0], self._place(np.array(products))))
        self._fitted(responses)

    def _fitted(self, responses: np.ndarray) -> Ridge:
        groups = [one for one in self._groups if len(one.of_cause) and len(one.of_others)]
        terms = [
            (index, *factors)
            for index, one in enumerate(groups)
            for factors in itertools.product(one.of_cause, one.of_others)
        ]
        members, self._of_cause, self._of_others = np.transpose(terms)
        self._stacked = np.array(self._others)
        design = self._stacked[self._of_others]
        for term in np.flatnonzero(self._of_cause):
            design[term] *= self._cause[self._of_cause[term], : self._count]
        kinds = np.array([one.kind for one in groups])
        self.ridge = Ridge.of(design, self._rows.weights, members, kinds).tuned(responses)
        return self.ridge


def _cut(ridge: Ridge, rows: Rows, cause: int, response: np.ndarray) -> float | None:
    """Where the response clearly jumps, if it does. No sum of smooth curves follows a jump.

    A step gains g² / (2 σ² S), where g is the sum of the residuals below its cut, and S the weight
    there that the terms leave unexplained.
    """
    residuals = (response - ridge.coefficients(response) @ ridge.terms)[0] * ridge.weights
    order = rows.values[:, cause].argsort(kind="stable")
    values = rows.values[order, cause]
    rises = np.flatnonzero(np.diff(values))
    ends = np.unique(rises[np.linspace(0, len(rises) - 1, _CUTS).astype(int)])

    def between_cuts(by_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_row[..., order], [0, *ends + 1], axis=-1)

    def below(by_row: np.ndarray) -> np.ndarray:
        return between_cuts(by_row).cumsum(axis=-1)[..., :-1]

    def nearby(by_row: np.ndarray) -> np.ndarray:
        sums = np.pad(between_cuts(by_row), _NEARBY_CUTS - 1)
        return np.convolve(sums, np.ones(2 * _NEARBY_CUTS), "valid")

    shared = below(ridge.terms * ridge.weights)
    left = below(ridge.weights) - np.sum(shared * (ridge.inverse @ shared), axis=0)
    # A stretch with more noise would otherwise look like a step.
    noise = nearby(residuals**2 / rows.observations) / nearby(ridge.weights).clip(1e-9)
    gains = below(residuals) ** 2 / (2 * noise.clip(ridge.noise) * (left.clip(0) + 1))
    if not gains[best := gains.argmax()] > _LEAST_STEP_GAIN:
        return None
    near = rises[(rises >= ends[max(best - 1, 0)]) & (rises <= ends[best : best + 2][-1])]
    place = near[np.abs(residuals[order].cumsum()[near]).argmax()]
    return float(values[place : place + 2].mean())
