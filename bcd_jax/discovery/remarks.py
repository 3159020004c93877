"""What a run of `order` says about itself: notes on its model, and findings on its limits."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.diagnostics.dependence import dependent_rows
from bcd_jax.discovery.design import Design
from bcd_jax.mechanisms.basis import Curves
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.infer import Inferred
from bcd_jax.tables.limits import MIN_ROWS
from bcd_jax.tables.sheet import all_listed
from bcd_jax.tables.table import NOMINAL, Table

_SCALES = {
    "log": "logarithms",
    "log rate": "log rates",
    "logit": "logits",
    "normal scores": "normal scores",
    "ranks": "ranks",
}


def notes(
    design: Design,
    evidence: Evidence,
    found: Inferred,
    scales: Mapping[str, str],
    stepped: Sequence[tuple[int, int, float]],  # each a child, a parent and a cut
) -> Iterator[str]:
    yield from design.notes
    yield from _about_the_model(design.table, evidence)
    effects = {name: scales[name] for name in scales if name not in design.table.context}
    yield from _about_the_scales(effects, design.raw_scales)
    for (child, parent), steps in itertools.groupby(stepped, lambda step: step[:2]):
        yield _about_steps(design.table, evidence, child, parent, [cut for *_, cut in steps])
    if design.factors:
        yield (
            f"The levels of {listed(map(quoted, design.factors))} are combined too evenly for "
            "chance, so they get no edges among themselves. If they were set in an experiment, "
            "and not chosen as cases and controls are, name them in the option context."
        )
    if design.recalibrate:
        yield (
            "The probabilities allow for the model being wrong, as far as simulated tables show "
            "how that looks. The option plain gives those that take it to be right."
        )
    else:
        yield (
            "The probabilities take the model to be right. A hidden cause, a noisy measurement or "
            "rows that depend on each other can make a wrong edge look sure."
        )
    if design.surplus_rows:
        yield (
            "So many rows would turn the slightest misfit into an edge. So an edge needs a "
            "correlation of about 0.015, and a cause of the mean counts for the variance too only "
            "if it moves the spread by about 5%. The option plain has no such limits."
        )
    if design.imputations:
        yield (
            f"The probabilities are an average over {counted(design.imputations, 'draw')} of the "
            "missing cells. That is valid if a cell's being missing depends only on observed cells."
        )
    how = "summed exactly" if found.chains is None else f"sampled by {len(found.chains)} chains"
    yield f"{found.families:,} sets of parents were weighed, and orders were {how}."


def findings(
    design: Design, evidence: Evidence, settled: bool, samples: np.ndarray
) -> Iterator[Finding]:
    yield from dependent_rows(design.table, design.dependence, design.recalibrate)
    yield from _about_the_targets(design.table, evidence)
    yield from _about_the_search(design, evidence, settled, samples)
    if design.table.gappy.any():
        yield from _seldom_together(design.table)


def _about_the_model(table: Table, evidence: Evidence) -> Iterator[str]:
    if not isinstance(evidence, RegressionEvidence):
        return
    if all(column.kind == NOMINAL for column in table.columns) and not table.terms:
        yield (
            "The labels were modelled by regressions, which fit this table clearly better than "
            "counts of every combination of levels. The option plain keeps to the counts."
        )
        return
    effects = [one for one in table.columns[: table.variables] if one.name not in table.context]
    spreadless = {
        name for name, has in zip(table.names, evidence.has_spread, strict=True) if not has
    }
    if shown := [quoted(column.name) for column in effects if column.name in spreadless]:
        yield f"Edges into {listed(shown)} move the levels' shares, and count as mean edges."
    for column in effects:
        if column.kind == NOMINAL and len(column.levels) > MOST_CLASSES:
            yield (
                f"As an effect, {quoted(column.name)} is modelled by its {MOST_CLASSES - 1} "
                "commonest levels and the rest together. As a cause, every level counts."
            )


def _about_the_scales(scales: Mapping[str, str], raw_scales: bool) -> Iterator[str]:
    def having(word: str) -> str:
        names = [quoted(name) for name, scale in scales.items() if word in scale.split(", ")]
        return all_listed(names) if names else ""

    if parts := [
        f"the {words} of {having(word)}" for word, words in _SCALES.items() if having(word)
    ]:
        advice = "" if raw_scales else " The option raw_scales keeps numbers as they are."
        yield f"Mean and variance edges refer to {'; '.join(parts)}.{advice}"
    if names := having("hurdle"):
        yield (
            f"A mean edge into {names} moves how often the commonest value occurs, or the mean of "
            "the other values. A variance edge is about those alone."
        )


def _about_steps(
    table: Table, evidence: Evidence, child: int, parent: int, cuts: Sequence[float]
) -> str:
    """A place is given to a tenth of a standard deviation or so, and is no cell."""
    cause = evidence.causes[parent]
    assert isinstance(cause, Curves)
    lows, places = (cause.features.scales[0].original(np.array(cuts) - x) for x in (0.1, 0))
    digits = -np.floor(np.log10(places - lows)).astype(int)
    where = "about " + all_listed(f"{one:.10g}" for one in map(round, places, digits))
    where = "a level" if table.columns[parent].levels else where
    return f"{quoted(table.names[child])} jumps where {quoted(table.names[parent])} passes {where}."


def _about_the_targets(table: Table, evidence: Evidence) -> Iterator[Finding]:
    if not table.intervened.any() and evidence.reversible.any():
        yield Finding(
            "unsure_direction",
            (),
            "No row has an intervention, so graphs with the same independences fit equally well: "
            "A → B cannot be told from B → A unless other edges or prior knowledge force it. Such "
            "graphs share their probability evenly.",
        )
    free_rows = table.weights @ ~table.intervened
    if unseen := tuple(table.names[index] for index in np.flatnonzero(free_rows < MIN_ROWS)):
        yield Finding(
            "few_rows",
            unseen,
            f"Fewer than {MIN_ROWS} rows are without an intervention on "
            f"{listed(map(quoted, unseen))}, so the table says little or nothing of the causes "
            "there.",
        )


def _about_the_search(
    design: Design, evidence: Evidence, settled: bool, samples: np.ndarray
) -> Iterator[Finding]:
    if not settled:
        yield Finding(
            "not_converged",
            (),
            "The search for parents was still finding new candidates when it stopped, so "
            "edges may be missing or too sure. Fewer columns or prior knowledge would help.",
        )
    if isinstance(evidence, RegressionEvidence) and evidence.unfitted:
        children = sorted({family.child for family in evidence.unfitted})
        names = tuple(design.table.names[child] for child in children)
        yield Finding(
            "unfitted",
            names,
            f"{counted(len(evidence.unfitted), 'set')} of causes for {listed(map(quoted, names))} "
            "could not be fitted, and had to be left out, so edges there may be missing. Group the "
            "labels of causes that have dozens, or look for extreme values in these columns.",
            float(len(evidence.unfitted)),
        )
    most = np.array(evidence.most_parents)[:, None, None]
    parents = (samples & ~design.known.free[:, None]).sum(axis=2, dtype=np.int16)
    limited = (parents == most) & (design.known.allowed.sum(axis=1)[:, None] > most)
    usually = limited.any(axis=0).mean(axis=0) > 0.5
    if full := tuple(design.table.names[index] for index in np.flatnonzero(usually)):
        yield Finding(
            "parent_limit",
            full,
            f"The search stopped at its limit on the number of parents for "
            f"{listed(map(quoted, full))}.",
        )


def _seldom_together(table: Table) -> Iterator[Finding]:
    """Pairs of columns on whose link the table has next to nothing to say."""
    observed = table.observed[:, : table.variables].astype(np.float32)
    pairs = np.argwhere(np.triu((observed.T * np.float32(table.weights)) @ observed < MIN_ROWS, 1))
    if len(pairs):
        which = listed(f"{quoted(table.names[i])} – {quoted(table.names[j])}" for i, j in pairs)
        yield Finding(
            "many_gaps",
            tuple(table.names[index] for index in np.unique(pairs)),
            f"Fewer than {MIN_ROWS} rows hold both of {which}, so the table can neither show nor "
            "rule out an edge there, whatever its probability.",
        )
