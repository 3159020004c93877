"""Which experiment to run next."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from posteriors import graph_of, names_for, posterior_of, random_posterior, randoms, sizes
from scipy import stats

import bcd_jax
from bcd_jax.cli import main
from bcd_jax.graphs.influence import Influence
from benchmarks.parts import experiments

FIXTURES = Path(__file__).parents[1] / "fixtures"


def chain(names="abcde", **more):
    """Each variable is as likely to be the root, which is all that observing a chain shows."""
    size = len(names)
    forward = np.eye(size, k=1, dtype=bool)
    graphs = [
        np.where(np.arange(size)[:, None] >= root, forward, False)
        | np.where(np.arange(size)[:, None] <= root, forward.T, False)
        for root in range(size)
    ]
    return posterior_of({"any": np.array(graphs)}, list(names), **more)


def gains(table):
    return table.set_index("target")["expected_gain"]


def test_the_gain_is_the_entropy_of_what_the_experiment_tells_apart():
    found = chain().suggest()
    assert found["target"].iloc[0] == "c"
    camps = {"a": [1, 4], "b": [1, 1, 3], "c": [2, 1, 2], "d": [3, 1, 1], "e": [4, 1]}
    for target, sizes_of_camps in camps.items():
        exact = stats.entropy(sizes_of_camps, base=2)
        assert exact - 0.12 < gains(found)[target] < exact  # a reading is now and then wrong


def test_the_questions_include_those_that_follow_further_off():
    questions = chain().suggest().set_index("target")["questions"]
    assert "Is it 'c' → 'b' or the reverse?" in questions["c"]
    assert "Is it 'b' → 'a' or the reverse?" in questions["c"]


def test_a_pair_elsewhere_that_goes_with_the_target_by_chance_is_no_question():
    graphs = [graph_of("abcd", "ab", "cd"), graph_of("abcd", "ba", "dc")]
    found = posterior_of({"any": np.array(graphs)}, list("abcd")).suggest(list("bcd"))
    assert found["questions"].tolist() == ["Is it 'a' → 'b' or the reverse?"]


def test_a_link_in_doubt_is_tested_from_its_cause():
    posterior = posterior_of(
        {"any": np.array([graph_of("ab", *["ab"] * (n < 7)) for n in range(10)])}, ["a", "b"]
    )
    found = posterior.suggest()
    assert found["questions"].tolist() == ["Is 'a' → 'b' real?", ""]
    assert gains(found)["b"] == 0 < gains(found)["a"]


@given(randoms, sizes)
def test_no_experiment_gives_more_than_is_unknown(random, size):
    posterior = random_posterior(random, names_for(size))
    _, counts = np.unique(posterior.sample()["any"], return_counts=True, axis=0)
    found = gains(posterior.suggest())
    assert found.round(9).is_monotonic_decreasing
    assert found.between(0, stats.entropy(counts, base=2) + 0.02).all()


def test_a_weak_edge_needs_more_rows():
    posterior = chain("ab")
    weak = {("any", 0, 1): Influence("positive", 0.08, "mean")}
    posterior._result.graphs = posterior._result.graphs._replace(influences=weak)
    few, many = (gains(posterior.suggest(rows=rows))["a"] for rows in (100, 5000))
    assert few < 0.1 < 0.9 < many


def test_a_target_that_was_tried_gives_way_to_a_new_one():
    assert chain(diagnostics={"intervened_rows": {"c": 200}}).suggest()["target"].iloc[0] in "bd"


def test_columns_that_cannot_be_set_are_left_out():
    assert set(chain().suggest(["b", "c", "d"])["target"]) == {"a", "e"}
    assert "c" not in set(chain().suggest("c")["target"])


def test_following_the_suggestions_saves_a_quarter_of_the_rounds():
    rounds = pd.DataFrame(experiments.compare("labels", seed, 8) for seed in range(12)).sum()
    assert rounds["suggest"] <= 0.75 * rounds["random"]


def test_the_command_writes_names_as_text(tmp_path, capsys):
    chain(["<u>", "=1+1", "c"]).save(tmp_path)
    assert main(["suggest", str(tmp_path), "--cannot-set", "c", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("Intervene on '=1+1' next.")
    written, promised = (
        pd.read_csv(file)
        for file in (tmp_path / "suggestions.csv", FIXTURES / "suggestions_format_1.csv")
    )
    pd.testing.assert_frame_equal(written, promised, atol=0.02)
    assert written["target"].tolist() == ["'=1+1", "<u>"]
    page = (tmp_path / "suggestions.html").read_text("utf-8")
    assert "<u>" not in page
    assert "&lt;u&gt;" in page


def test_a_settled_graph_needs_no_experiment(tmp_path, capsys):
    posterior_of({"any": graph_of("ab", "ab")[None]}, ["a", "b"]).save(tmp_path)
    assert main(["suggest", str(tmp_path), "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("No experiment")


def test_the_oldest_stored_result_gets_suggestions():
    assert bcd_jax.suggest(FIXTURES / "posterior_format_1.nc")["target"].iloc[0] == "温度"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (". --cannot-set f", "no such variable: 'f'"),
        (". --cannot-set a b c d e", "--cannot-set names every column"),
        (". --rows 0", "--rows must be at least 1"),
        ("cut.nc", "damaged or cut short"),
    ],
)
def test_bad_input_gets_one_line(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chain().save(tmp_path)
    Path("cut.nc").write_bytes(Path("posterior.nc").read_bytes()[:900])
    assert main(["suggest", *words.split()]) == 2
    error = capsys.readouterr().err
    assert (error.count("\n"), message in error) == (1, True)
    assert not Path("results").exists()
