"""Users' text stays text in a spreadsheet."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies
from posteriors import doubtful_posterior, random_posterior

import bcd_jax
from bcd_jax.files import formats
from bcd_jax.files.graphs.export import write_result
from bcd_jax.files.spreadsheets import as_name, as_text

NAMES = ["x;=1+1;", 'y;"=1+1";', "z,@SUM(1)", "a\t+A1", "b|-A1|", "c =1+1 d", "e\n=1+1", "f; ＝1"]
texts = strategies.text("'\"=+-@\t\r\n,;| x1.", max_size=8)


def formulas(file):
    text = file.read_bytes().decode()
    found = []
    for separator in ",;\t| ":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        cells = (cell.strip(' "') for row in rows for cell in row)
        found += [cell for cell in cells if re.match(r"[=＝@].|[+-][^\d.]", cell)]
    return found


@settings(max_examples=500)
@given(texts)
def test_no_part_of_a_cell_is_a_formula_and_each_gives_its_name_back(name):
    assert not as_text(name).startswith(tuple("=+-@\t\r"))
    assert not re.search(r'[,;|\t\r\n][\s"]*[=+@-]| "*[=@][^ ]', as_text(name))
    assert as_name(as_text(name)) == name


@pytest.mark.parametrize("name", ["a - b", "lag -1", "dose=high", "CD4+", "it's", "a, b; c"])
def test_ordinary_names_stay_as_they_are(name):
    assert as_text(name) == as_name(name) == name


def test_every_text_of_a_table_is_guarded_and_no_number(tmp_path):
    table = pd.DataFrame({"=a": NAMES, "b": pd.Categorical(NAMES), "c": -1.5, "d": None})
    formats.save_table(table, file := tmp_path / "table.csv")
    assert not formulas(file)
    read = pd.read_csv(file)
    assert read["'=a"].map(as_name).tolist() == read["b"].map(as_name).tolist() == NAMES
    assert (read["c"] == -1.5).all()
    assert read["d"].isna().all()


def test_edges_hold_no_formula_and_score_as_their_posterior(tmp_path):
    posterior = random_posterior(np.random.default_rng(0), NAMES)
    write_result(posterior._result, tmp_path)
    file = tmp_path / "edges.csv"
    assert not formulas(file)
    for edges in (file, pd.read_csv(file)):
        assert str(bcd_jax.score(edges, posterior)) == str(bcd_jax.score(posterior, posterior))


def test_names_inside_the_questions_of_a_suggestion_are_guarded_too(tmp_path):
    table = bcd_jax.suggest(doubtful_posterior(NAMES[:4]), out=tmp_path)
    assert NAMES[0] in "".join(table["questions"])
    assert not formulas(tmp_path / "suggestions.csv")
