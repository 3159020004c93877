"""All that is decided before any fit: the rows and their weights, the model and the allowed edges.

`make_design` is a pure function, so a stored result gets the same design again from its table.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax._base.wording import listed, quoted
from bcd_jax.diagnostics.dependence import Dependence, row_dependence
from bcd_jax.discovery.terms import with_edges_of_terms, with_terms
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.knowledge import Constraints, Knowledge, mentioned, with_context
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.regression import RegressionEvidence, working_bytes
from bcd_jax.orders.score import MOST_CHECKED_ROWS, TRUSTED_ROWS
from bcd_jax.tables.bands import bands
from bcd_jax.tables.duplicates import copies
from bcd_jax.tables.factorial import design_factors
from bcd_jax.tables.limits import MAX_ROWS
from bcd_jax.tables.table import NOMINAL, Table
from bcd_jax.tables.variables import IDENTIFIER

Say = Callable[[str], None]  # shows how far the work is
AnyEvidence = TypeVar("AnyEvidence", bound=Evidence)

COUNTS, REGRESSIONS = "counts", "regressions"
PRIOR_ROWS = 1.0  # the usual equivalent sample size of BDeu
FEWEST_IMPUTATIONS, MOST_IMPUTATIONS = 3, 16  # by default. Each costs about a search
# Sampled graphs. The fewest still give a probability to about ±0.02.
FEWEST_SAMPLES, MOST_SAMPLES = 500, 2000
_MOST_SAMPLED_CELLS = 80_000_000  # bytes for each kind of edge, reached at 200 columns
_FEWEST_CELLS = 6  # of a factorial. Two columns that were split at their medians can balance four


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    table: Table  # as it is fitted
    effective_weights: np.ndarray  # [rows]  less than a row's count if it resembles others
    checked_rows: np.ndarray  # the indices of all rows, or of a sample of a long table
    dependence: Dependence
    known: Constraints  # the allowed and the required edges, of the terms too
    known_of_pairs: Constraints  # of the variables, at any lag and within or between groups
    factors: tuple[str, ...]  # of a balanced design, which get no edges among themselves
    model: str  # COUNTS or REGRESSIONS
    equivalent_sample_size: float  # of the prior of counts
    raw_scales: bool  # whether regressions try no scale but the raw one
    recalibrate: bool  # whether the posterior allows for a wrong model
    surplus_rows: float  # see `orders.score.Prior`
    imputations: int  # 0 for a complete table
    samples: int  # graphs that the posterior keeps
    seed: int
    notes: tuple[str, ...] = ()  # on what time and groups have added


def make_design(
    table: Table,
    known: Constraints | None = None,
    *,
    method: str = "order",
    seed: int = 0,
    model: str | None = None,
    plain: bool = False,
    raw_scales: bool = False,
    equivalent_sample_size: float = PRIOR_ROWS,
    imputations: int = 0,
) -> Design:
    """The last four arguments are options of `order`.

    Args:
        method: The other two methods are published learners. They get a row for each observation,
            and the user's knowledge as it is.
        model: By default COUNTS for a table of labels, and otherwise REGRESSIONS.
    """
    columns, is_order = len(table.columns), method == "order"
    known = known or Constraints.none(columns)
    recalibrate, factors = is_order and not plain, _factors(table) if is_order else ()
    shares, notes = np.ones(len(table.values)), tuple[str, ...]()
    if is_order:
        table = _with_levels_as_they_appear(table)
        table, shares, notes = with_terms(np.random.default_rng(seed), table)
    model = model or _usual_model(table, equivalent_sample_size)
    # Judged on the rows as given, since those that are written out look like a series of copies.
    dependence = row_dependence(table)
    if recalibrate:
        shares = shares / copies(table) / dependence.typical
    # Each observation with a gap is imputed by itself.
    one_by_one = np.asarray(~table.observed.all(axis=1) | (not is_order))
    repeats, table = np.where(one_by_one, table.weights, 1), table.written_out(one_by_one)
    if is_order:
        known = _allowed_edges(table, _with_bands(table, known), model, factors)
    of_pairs, known = (
        known,
        with_edges_of_terms(known, table, _has_spread(table)) if is_order else known,
    )

    weights = table.weights * shares.repeat(repeats) * table.sampling_factors
    samples = int(
        np.clip(_MOST_SAMPLED_CELLS // known.allowed[0].size, FEWEST_SAMPLES, MOST_SAMPLES)
    )
    imputations = (imputations or _usual_imputations(table)) if table.gappy.any() else 0
    return Design(
        table=table,
        effective_weights=weights,
        checked_rows=_checked_rows(np.random.default_rng(seed), len(weights)),
        dependence=dependence,
        known=known,
        known_of_pairs=of_pairs,
        factors=factors,
        model=model,
        equivalent_sample_size=equivalent_sample_size,
        raw_scales=raw_scales,
        recalibrate=recalibrate,
        surplus_rows=max(float(weights.sum()) - TRUSTED_ROWS, 0) if recalibrate else 0,
        imputations=min(imputations, samples),
        samples=samples,
        seed=seed,
        notes=notes,
    )


def stored_design(table: Table, config: Mapping[str, Any], model: str | None) -> Design:
    """That of a run of `order`, from its table, its `config` and its `diagnostics["model"]`."""
    names = "seed", "plain", "raw_scales", "equivalent_sample_size", "imputations"
    options = {name: config[name] for name in names if name in config}
    known = constraints(Knowledge(**config["knowledge"]), table)
    return make_design(table, known, model=model, **options)


def make_evidence(design: Design, pool: Executor) -> Evidence:
    """It has to be `completed` before it is used, if the table has gaps."""
    if design.model == COUNTS:
        return _weighted(design, CountEvidence(design.table, design.equivalent_sample_size, pool))
    return regression_evidence(design, pool)


def stored_evidence(design: Design, pool: Executor, scales: Mapping[str, str]) -> Evidence:
    """With its mechanisms on the scales of a run's `diagnostics["scales"]`."""
    evidence, chosen = make_evidence(design, pool), []
    for column, name in enumerate(design.table.names):
        own = evidence.scales(column)
        chosen.append(own.index(scales[name]) if scales.get(name) in own else 0)
    return evidence.on_scales(chosen)


def regression_evidence(design: Design, pool: Executor) -> RegressionEvidence:
    """Or an error, if the table is too large for regressions."""
    table = design.table
    rows, columns = table.values.shape
    require_memory(
        working_bytes(table, 1),
        f"{rows:,} rows of {columns} columns need about",
        "use a random sample of the rows, or `ignore` some columns",
    )
    if table.observations > MAX_ROWS:
        # Their log-likelihood is summed in float32, whose error would then pass for edges.
        raise InputError(
            f"the counts add up to {table.observations:,} rows, and the limit is "
            f"{MAX_ROWS:,} unless all columns are nominal: use the counts of a sample"
        )
    return _weighted(design, RegressionEvidence(table, pool, design.raw_scales))


def _weighted(design: Design, evidence: AnyEvidence) -> AnyEvidence:
    shares = design.effective_weights / design.table.weights
    return evidence if (shares == 1).all() else evidence.on_rows(shares)


def evidence_bytes(table: Table, threads: int) -> int:
    """An upper estimate of what this many threads need to score families on the table."""
    rows, columns = table.values.shape
    if all(column.kind == NOMINAL for column in table.columns) and not any(table.keys[:2]):
        # Counting takes a copy of the table, and in each thread a few codes for every row.
        return 8 * rows * (columns + 8 * threads)
    return working_bytes(table, threads)


def constraints(knowledge: Knowledge, table: Table) -> Constraints:
    """The user's knowledge as arrays over the table's columns."""
    left_out = {finding.columns[0] for finding in table.findings if finding.code == IDENTIFIER}
    if names := [quoted(name) for name in mentioned(knowledge) if name in left_out]:
        raise InputError(
            f"the knowledge names what was left out as an identifier ({listed(names)}): take it "
            "out of the knowledge, or keep the column with `nominal` or `continuous`"
        )
    kinds = ("any",) if table.kind == "categorical" else MOMENTS
    # The group and the time come before all else, whatever is said of them.
    keys = [name for name in table.keys[:2] if name is not None]
    known = Constraints.of(with_context(knowledge, table.context), [*table.names, *keys], kinds)
    before, allowed, required = (
        own[..., : table.variables, : table.variables] for own in known[:3]
    )
    return Constraints(before, allowed, required)


def percent_incomplete(table: Table) -> float:
    return 100 * (1 - np.average(table.observed.all(axis=1), weights=table.weights))


def _usual_imputations(table: Table) -> int:
    """One for each percent of incomplete rows (White, Royston and Wood 2011), within bounds."""
    return int(np.clip(round(percent_incomplete(table)), FEWEST_IMPUTATIONS, MOST_IMPUTATIONS))


def _usual_model(table: Table, equivalent_sample_size: float) -> str:
    if equivalent_sample_size == PRIOR_ROWS:
        are_labels = all(column.kind == NOMINAL for column in table.columns)
        return COUNTS if are_labels and not table.terms else REGRESSIONS
    if table.terms:
        raise InputError("`equivalent_sample_size` is not for a series or groups: leave it out")
    if table.kind != "categorical":
        raise InputError(
            f"`equivalent_sample_size` is for categorical tables, and this one is "
            f"{table.kind}: leave it out, or set `kind` to categorical"
        )
    return COUNTS


def _checked_rows(random: np.random.Generator, rows: int) -> np.ndarray:
    if rows <= MOST_CHECKED_ROWS:
        return np.arange(rows)
    return np.sort(random.choice(rows, MOST_CHECKED_ROWS, replace=False))


def _with_levels_as_they_appear(table: Table) -> Table:
    """The model treats nominal levels alike, and now no random number depends on their names."""
    if all(column.kind != NOMINAL for column in table.columns):
        return table  # which spares a long table a copy
    columns, values = list(table.columns), table.values.copy()
    for index, column in enumerate(columns):
        if column.kind == NOMINAL:
            seen = np.flatnonzero(table.observed[:, index])
            codes, first = values[seen, index].astype(int), np.full(len(column.levels), len(values))
            np.minimum.at(first, codes, seen)
            order = np.argsort(first)
            values[seen, index] = np.argsort(order)[codes]
            levels = tuple(column.levels[code] for code in order)
            columns[index] = column._replace(levels=levels, places=tuple(order.tolist()))
    return dataclasses.replace(table, columns=tuple(columns), values=values)


def _factors(table: Table) -> tuple[str, ...]:
    names = design_factors(table)
    columns = (table.values[:, table.names.index(name)] for name in names)
    cells = math.prod(len(np.unique(column[~np.isnan(column)])) for column in columns)
    return names if cells >= _FEWEST_CELLS else ()


def _with_bands(table: Table, known: Constraints) -> Constraints:
    """Levels that were cut from a number have no other cause, unless the knowledge says so.

    No regression gives such levels a chance of 1, so the reverse edge would win. In a series they
    may well act back, as a thermostat does.
    """
    allowed = known.allowed.copy()
    for band, source in () if table.lags else bands(table):
        others = np.arange(table.variables) != source
        if allowed[0, source, band] and not known.required[2, others, band].any():
            allowed[:, others, band] = allowed[:, band, source] = False
            allowed[1, source, band] = known.required[1, source, band]
    return known._replace(allowed=allowed)


def _allowed_edges(
    table: Table, known: Constraints, model: str, factors: Sequence[str]
) -> Constraints:
    """Without edges among the factors, or into the spread of a column that has only shares.

    A factor may still be an effect, as the disease is in a study of cases and controls.
    """
    mean, variance = known.allowed
    if table.kind == "categorical":
        # The knowledge speaks of one graph, but an ordinal effect may still spread out.
        variance = mean
    has_spread = _has_spread(table)[: table.variables] & (model == REGRESSIONS)
    needed = known.required[1] | (known.required[2] & ~mean)
    for cause, effect in np.argwhere(needed & ~has_spread):
        if len(table.columns[effect].levels) > 2:
            raise InputError(
                f"the knowledge requires {quoted(table.names[cause])} to move the variance of "
                f"{quoted(table.names[effect])}, which is nominal: leave out the kind of edge"
            )
    allowed, balanced = (
        np.stack([mean, variance & (has_spread | needed)]),
        np.isin(table.names[: table.variables], factors),
    )
    known = known._replace(allowed=allowed & (~np.outer(balanced, balanced) | known.required[2]))
    evidence = CountEvidence if model == COUNTS else RegressionEvidence
    _require_few_parents(table.names, known, evidence.most_parents)
    return known


def _has_spread(table: Table) -> np.ndarray:
    """[N] The shares of a nominal column's levels, or of two values, say all there is to say."""
    low, high = np.nanmin(table.values, axis=0), np.nanmax(table.values, axis=0)
    has_a_third_value = ((table.values > low) & (table.values < high)).any(axis=0)
    return has_a_third_value & np.array([column.kind != NOMINAL for column in table.columns])


def _require_few_parents(
    names: Sequence[str], known: Constraints, most_parents: tuple[int, int]
) -> None:
    mean, variance, either = known.required
    open_kind = either & ~mean & ~variance
    graphs = (
        mean | (open_kind & known.allowed[0]),
        variance | (open_kind & ~known.allowed[0]),
    )
    for graph, most in zip(graphs, most_parents, strict=True):
        for child in np.flatnonzero(graph.sum(axis=0) > most).tolist():
            raise InputError(
                f"the knowledge requires {graph[:, child].sum()} parents of one kind for "
                f"{quoted(names[child])}, and this method allows {most}"
            )
