"""With gaps, the checks rest on several imputations, and a failed fit never ends them."""

import copy
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bcd_jax
from bcd_jax import Knowledge, discover
from bcd_jax.diagnostics import recalibration
from bcd_jax.diagnostics.residuals import WeightedRows, check_model
from bcd_jax.discovery import gaps, order
from bcd_jax.discovery.design import make_design, make_evidence
from bcd_jax.discovery.influences import commonest_families, selected_families, with_influences
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.fits import Fits

ROWS = 1000


def with_gaps(a, b):
    return pd.DataFrame({"a": a, "b": np.where(np.arange(ROWS) % 10 == 3, np.nan, b)})


def codes(posterior):
    return [finding.code for finding in posterior.findings]


@pytest.fixture
def odd_last_imputation(monkeypatch):
    """It fills the gaps of b with large values that fall as a grows."""
    posteriors = gaps.posteriors

    def spoiled(design, *arguments):
        *others, last = posteriors(design, *arguments)
        values = np.where(design.table.observed, last.table.values, -20 * last.table.values[:, :1])
        table = dataclasses.replace(last.table, values=values)
        cache = copy.copy(last.cache)
        cache.evidence = cache.evidence.completed(values)
        yield from (*others, last._replace(table=table, cache=cache))

    monkeypatch.setattr(gaps, "posteriors", spoiled)


@pytest.mark.usefixtures("odd_last_imputation")
def test_one_imputation_does_not_hide_a_hidden_cause():
    random = np.random.default_rng(0)
    a, b = random.exponential(size=ROWS) + 0.7 * random.normal(size=(2, ROWS))
    posterior = discover(with_gaps(a, b), imputations=4, progress=False)
    assert "hidden_cause" in codes(posterior)
    assert posterior.edge_probability("a", "b") + posterior.edge_probability("b", "a") <= 0.751


@pytest.mark.usefixtures("odd_last_imputation")
def test_one_imputation_sets_neither_the_check_of_fit_nor_a_sign():
    a, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    posterior = discover(with_gaps(a, a + noise), imputations=4, plain=True, progress=False)
    assert "poor_fit" not in codes(posterior)
    assert set(posterior.edges().query("kind == 'mean'")["sign"].dropna()) == {"positive"}


def test_features_are_read_on_four_imputations_however_many_there_are(monkeypatch):
    read, link_features = [], recalibration.link_features

    def noted(table, *arguments):
        read.append(table.values.tobytes())
        return link_features(table, *arguments)

    monkeypatch.setattr(recalibration, "link_features", noted)
    a, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    discover(with_gaps(a, a + noise), imputations=7, progress=False)
    assert len(read) == len(set(read)) == 4


@pytest.mark.parametrize("failure", [np.nan, -np.inf])
def test_a_family_that_cannot_be_fitted_is_passed_over(monkeypatch, failure):
    real_fit = Fits.each

    def failing_for_b(fits, families, keep, *arguments, **named):
        def spoiled(family, fit):
            if family.child == 1 and family.parents:
                fit = fit._replace(log_evidence=failure, residuals=np.nan * fit.residuals)
            return keep(family, fit)

        return real_fit(fits, families, spoiled, *arguments, **named)

    monkeypatch.setattr(Fits, "each", failing_for_b)
    chain = np.random.default_rng(0).normal(size=(ROWS, 3)).cumsum(axis=1)
    design = make_design(read_table(pd.DataFrame(chain, columns=[*"abc"])))
    mean = np.eye(3, k=1, dtype=bool)[None]
    graphs = GraphDistribution.from_samples("abc", {"mean": mean, "variance": mean & False})
    with ThreadPoolExecutor(1) as pool:
        fitted = [(design.table, make_evidence(design, pool))]
        wanted, *_ = recalibration.recalibrate(
            fitted,
            fitted[0][1],
            selected_families(graphs),
            *[1.0 * mean[0]] * 2,
            design.known,
            design.dependence,
        )
        findings = check_model(fitted, design.known, graphs, [], recalibrated=False)
        influences = with_influences(
            graphs, fitted, commonest_families(np.stack([mean, mean & False]))
        ).influences
    assert np.isfinite(wanted).all()
    assert [(one.code, one.columns) for one in findings] == [("unsure_direction", ("b", "c"))]
    assert set(influences) == {("mean", 1, 2), ("any", 1, 2)}


def test_the_sums_over_a_grid_are_the_dependence_on_its_cells():
    random = np.random.default_rng(0)
    cells, rows = random.integers(5, size=(3, 200)), WeightedRows(random.integers(1, 4, 200))
    signals = rows.signals(random.normal(size=(1, 200)) + cells[0] % 2, is_number=True)
    shares, freedom = rows.largest_shares(signals, cells)
    plain = [np.sum((signals @ rows.indicators(grid).T) ** 2, axis=1).max() for grid in cells]
    np.testing.assert_allclose(shares, plain)
    assert freedom.tolist() == [4, 4, 4]


def test_a_sign_allows_for_a_parent_that_the_recalibration_makes_unlikely(monkeypatch):
    wanted = np.array([[0, 1, 0.3], [0, 0, 1], [0, 0, 0]])
    monkeypatch.setattr(order, "recalibrate", lambda *_: (wanted, wanted >= 0, wanted < 0, []))
    a, b, c = np.random.default_rng(0).normal(size=(3, ROWS))
    table = pd.DataFrame({"a": a, "b": a + b, "c": 4 * a - (a + b) + c})
    posterior = discover(table, knowledge=Knowledge(tiers=[["a"], ["b"], ["c"]]), progress=False)
    signs = posterior.edges().set_index(["cause", "effect", "kind"])["sign"]
    assert table.corr().loc["b", "c"] > 0
    assert signs["b", "c", "mean"] == "negative"


def test_a_fit_that_fails_is_left_out_with_a_finding_and_ends_no_run(monkeypatch):
    real_fit = Prepared.fit

    def failing_for_b(prepared, used, families, terms):
        fits = zip(families, real_fit(prepared, used, families, terms), strict=True)
        spoiled = lambda fit: fit._make(np.nan * field for field in fit)  # noqa: E731
        return [spoiled(fit) if one.child == 1 and one.parents else fit for one, fit in fits]

    monkeypatch.setattr(Prepared, "fit", failing_for_b)
    chain = np.random.default_rng(0).normal(size=(ROWS, 5)).cumsum(axis=1)
    posterior = bcd_jax.discover(pd.DataFrame(chain, columns=[*"abcde"]), progress=False)
    assert [one.columns for one in posterior.findings if one.code == "unfitted"] == [("b",)]
    assert posterior.link_probability("d", "e") > 0.5
    assert np.isfinite(posterior.effect("a", "c").mean_change).all()
