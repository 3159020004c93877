import io
import itertools
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_mean, sem
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

import bcd_jax
from bcd_jax import biases, simulate
from bcd_jax.cli import main
from bcd_jax.paper import design
from bcd_jax.paper.bias_samples import sample_entropy, sample_shifts
from bcd_jax.paper.claims import check_claims
from bcd_jax.paper.evidence import Estimate, correlation, crossing, estimate, largest
from bcd_jax.report.paper_figures import FIGURES
from bcd_jax.report.style import new_figure, save_figure, use_small_font
from bcd_jax.sweeps.single import run_key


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

    sweeps = {file.stem: bcd_jax.load_sweep(file) for file in tmp_path.glob("*.nc")}
    assert_figures_fit(sweeps)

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


def assert_figures_fit(stored):
    """Within their fixed margins, nothing is cut off or overlaps, and all is in the small font."""
    size = design.QUICK
    sweeps = {name: one.squeeze(drop=True).transpose("run", ...) for name, one in stored.items()}
    results = design.Results(size, sweeps, sample_entropy(size, 0), sample_shifts(size, 0))
    for number, (_, _, draw) in FIGURES.items():
        figure = draw(results)
        use_small_font(figure)
        FigureCanvasAgg(figure).draw()
        assert all(text.get_fontproperties().get_file() for text in figure.findobj(Text)), number
        boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends)]
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes), number
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), number
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            ticks = [tick.get_window_extent() for tick in axis.get_ticklabels()]
            assert not axis.label.get_window_extent().count_overlaps(ticks), number


def test_a_png_has_the_pixels_and_the_resolution_that_matplotlib_gives(tmp_path):
    with new_figure(2.1, 1.3) as figure:
        figure.subplots().plot([1, 3, 2], "o-", alpha=0.5)
    save_figure(figure, tmp_path / "ours")
    figure.savefig(plain := io.BytesIO(), format="png")
    with Image.open(tmp_path / "ours.png") as ours, Image.open(plain) as theirs:
        np.testing.assert_array_equal(ours, theirs)
        assert ours.info["dpi"] == theirs.info["dpi"]


def test_a_text_with_other_letters_keeps_the_whole_font():
    with new_figure() as figure:
        text = figure.text(0, 0, "Größe")
    use_small_font(figure)
    assert text.get_fontproperties().get_file() is None


def test_bias_samples_equal_the_measures_of_one_pair_at_a_time():
    size = design.QUICK._replace(pairs=103, chains=12)
    entropy, shifts = sample_entropy(size, 7), sample_shifts(size, 7)
    assert (entropy.shape, shifts["kl"].shape) == ((103, 5), (12, 6, size.interventions))

    @jax.jit
    def plainly():
        pair = simulate.sample_pair(run_key(7, 102), epsilon=size.epsilon[3])
        scenario = simulate.Scenario(lam=size.lam[2])
        chain = simulate.sample_environments(run_key(7, 11), scenario, size.interventions + 1)
        change = chain.before, chain.pair
        marginal = jax.vmap(biases.marginal_shifts)(*change).T
        conditional = jax.vmap(biases.conditional_shifts)(*change).T
        kl = jax.vmap(biases.shift_asymmetry)(*change)
        cross = jax.vmap(lambda *one: biases.shift_asymmetry(*one, "cross-entropy"))(*change)
        return biases.entropy_asymmetry(pair), [chain.case, *marginal, *conditional, kl, cross]

    asymmetry, steps = jax.device_get(plainly())
    assert float(entropy[102, 3]) == pytest.approx(asymmetry, abs=1e-5)
    names = ["case", "s1", "s2", "s1_given_2", "s2_given_1", "kl", "cross_entropy"]
    for name, expected in zip(names, steps, strict=True):
        np.testing.assert_allclose(shifts[name][11, 2], expected[2:], atol=1e-5)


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


def test_all_resamples_at_once_equal_one_after_another():
    x = np.arange(4.0)
    runs = np.random.default_rng(1).normal(size=(150, 4)) - 0.1 * x
    generator = np.random.default_rng(0)
    means = [runs[generator.integers(150, size=150)].mean(axis=0) for _ in range(1000)]
    for at_once, plain in [
        (largest, np.max),
        (lambda mean: correlation(x, mean), lambda mean: np.corrcoef(x, mean)[0, 1]),
        (lambda mean: crossing(x, mean, -0.15),) * 2,
    ]:
        expected = float(plain(runs.mean(axis=0))), np.std([plain(mean) for mean in means], ddof=1)
        assert estimate(runs, at_once) == pytest.approx(expected)


@pytest.mark.parametrize(("level", "place"), [(0.75, 0.5), (0.4, 1.5), (2, 0), (0, 2)])
def test_a_crossing_is_interpolated_or_at_an_end(level, place):
    assert crossing(np.arange(3.0), np.array([1, 0.5, 0.3]), level) == pytest.approx(place)
