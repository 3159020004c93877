import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_mean, sem

import bcd_jax
from bcd_jax.cli import main
from bcd_jax.paper import design
from bcd_jax.paper.claims import check_claims
from bcd_jax.paper.evidence import Estimate, crossing, estimate
from bcd_jax.report.paper_figures import FIGURES


def test_the_installed_quick_study_writes_everything_and_redraws(installed_bcd, tmp_path, capsys):
    assert "statements reproduced" in installed_bcd("reproduce", "--quick", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("data:image/png") == len(FIGURES)
    assert "bcd reproduce --seed 0 --quick" in page
    assert "http" not in "".join(part for part in page.split('"') if "base64" not in part)
    for number in FIGURES:
        assert (tmp_path / f"figure_{number:02}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"figure_{number:02}.pdf").read_bytes().startswith(b"%PDF")

    claims = pd.read_csv(tmp_path / "claims.csv", dtype={"reproduced": str})
    assert list(claims)[:4] == ["figure", "claim", "measured", "reproduced"]
    assert set(claims["figure"]) == set(FIGURES) == set(range(3, 16))
    assert claims["claim"].is_unique
    assert claims["measured"].str.contains(" ± ").all()
    assert np.isfinite(claims[["estimate", "sem"]]).all(axis=None)
    verdicts = claims.set_index("claim")["reproduced"]
    assert verdicts["In case 1, P(X2) shifts no more than P(X1) (Theorem 1)"] == "true"
    assert verdicts["In case 1, P(X1) shifts less than P(X2)"] == "false"

    summary = pd.read_csv(tmp_path / "summary.csv").query("sweep == 'cm_interventional'")
    stored = bcd_jax.load_sweep(tmp_path / "cm_interventional.nc")
    np.testing.assert_allclose(summary["mean"], bcd_jax.summarize(stored)["mean"])

    for other, named in [("--figures 9", "--overwrite"), ("--seed 1", "--seed 0, not 1")]:
        assert main(["reproduce", "--quick", *other.split(), "--out", str(tmp_path)]) == 2
        assert named in capsys.readouterr().err

    part = tmp_path / "part"
    part.mkdir()
    shutil.copy(tmp_path / "enco_shift.nc", part)
    assert main(["reproduce", "--quick", "--figures", "9", "--out", str(part)]) == 0
    assert "192 of 192 runs are stored" in capsys.readouterr().err
    assert (part / "figure_09.png").read_bytes() == (tmp_path / "figure_09.png").read_bytes()
    shutil.rmtree(part)

    # A smaller result in its place leaves no figure of the earlier one.
    claims = bcd_jax.reproduce(figures=12, quick=True, out=tmp_path, overwrite=True)
    assert set(claims["figure"]) == {12}
    expected = {"figure_12.png", "figure_12.pdf", "claims.csv", "biases.csv", "report.html"}
    assert {file.name for file in tmp_path.glob("[!.]*")} == expected


def test_the_full_size_is_the_papers():
    for figure, shape in ((4, (21, 1, 100)), (5, (21, 1, 100)), (6, (1, 11, 100))):
        plans = design.plans(figure, design.FULL, seed=0).values()
        assert [plan.learner for plan in plans] == [bcd_jax.learners.MM(), bcd_jax.learners.CM()]
        assert {(plan.shape, plan.learner.epochs) for plan in plans} == {(shape, 300)}
    assert design.FULL.epsilon[[0, 10, 20]].tolist() == [0.1, 1, 10]


@pytest.mark.parametrize(
    ("trend", "verdict"), [(0.3, "supported"), (-0.3, "contradicted"), (0, "inconclusive")]
)
def test_verdicts_follow_the_results(trend, verdict):
    epsilon = design.FULL.epsilon
    noise = np.linspace(-0.3, 0.3, 100)[:, None] * np.cos(np.arange(len(epsilon)))
    final = xr.DataArray(0.5 + trend * np.log10(epsilon) + noise, dims=("run", "epsilon"))
    dataset = xr.Dataset({"belief": final.expand_dims("epoch", axis=-1)})
    sweeps = dict.fromkeys(design.plans(5, design.FULL, seed=0), dataset)
    claims = check_claims(design.Results(design.FULL, sweeps, None, None), [5])
    assert set(claims["verdict"]) == {verdict}
    assert set(claims["reproduced"]) == {verdict == "supported"}


def test_the_rules_of_evidence():
    found = Estimate(0.6, 0.02)
    ladder = ["supported", "inconclusive", "contradicted"]
    assert [found.above(bound).verdict for bound in (0.5, 0.58, 0.7)] == ladder
    assert [found.below(bound).verdict for bound in (0.7, 0.58, 0.5)] == ladder
    assert [found.near(value, 0.1).verdict for value in (0.69, 0.73, 0.75)] == ladder
    assert [found.equals(value).verdict for value in (0.55, 0.53)] == ladder[::2]
    assert [Estimate(share, 1).never().verdict for share in (0, 1e-9)] == ladder[::2]


def test_the_bootstrap_gives_the_usual_error_and_respects_pairing():
    runs = np.random.default_rng(0).normal(size=400)
    assert estimate(runs).sem == pytest.approx(sem(runs), rel=0.1)
    assert_mean(runs, estimate(runs).value)
    paired = estimate(np.stack([runs, runs + 1], axis=1), lambda mean: mean[1] - mean[0])
    assert paired == pytest.approx((1, 0))


@pytest.mark.parametrize(("level", "place"), [(0.75, 0.5), (0.4, 1.5), (2, 0), (0, 2)])
def test_a_crossing_is_interpolated_or_at_an_end(level, place):
    assert crossing(np.arange(3.0), np.array([1, 0.5, 0.3]), level) == pytest.approx(place)
