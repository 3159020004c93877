"""Knowledge files, in our format and in Tetrad's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_helpers import ODD_NAMES

from bcd_jax._base.errors import InputError
from bcd_jax.files.knowledge import knowledge_from
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.knowledge import Constraints, Knowledge


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("knowledge") / "knowledge.txt"

    def write_and_read(text, encoding="utf-8"):
        path.write_text(text, encoding)
        return knowledge_from(path, ())[0]

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_our_format_states_every_kind_of_knowledge(read, encoding):
    text = """
        # A comment with a " in it
        âge, sex before blood pressure before pulse  # and another
        tier: sex, âge
        Tier: weight (kg), a"b
        forbid pulse -> sex, âge
        require dose->pulse (Variance)
        require dose -> “weight (kg)”
    """
    assert read(text, encoding) == Knowledge(
        before=[("âge", "blood pressure"), ("sex", "blood pressure"), ("blood pressure", "pulse")],
        tiers=[["sex", "âge"], ["weight (kg)", 'a"b']],
        forbidden=[("pulse", "sex"), ("pulse", "âge")],
        required=[("dose", "pulse", "variance"), ("dose", "weight (kg)")],
    )


def test_the_short_forms_say_what_has_no_causes_or_no_effects(read):
    text = """
        age, sex has no causes
        forbid * -> site, "*"
        death, has no effects Have  No Effects
        forbid cost->*
        forbid "*" -> age
    """
    assert read(text) == Knowledge(
        no_causes=["age", "sex", "site", "*"],
        no_effects=["death", "has no effects", "cost"],
        forbidden=[("*", "age")],
    )


def test_numbered_tiers_are_ordered_by_their_numbers(read):
    assert read("tier 10: c\ntier 2: a\ntier 2: b").tiers == (("a", "b"), ("c",))


names = st.sampled_from(
    [*ODD_NAMES, "a before b", "a -> b", "x (mean)", "#1", "tier: 1"]
) | st.text(st.characters(exclude_categories=["C"]), min_size=1)


@given(st.lists(names, min_size=2, max_size=2, unique=True))
def test_any_name_can_be_quoted(read, pair):
    a, b = ('"' + name.replace('"', '""') + '"' for name in pair)
    text = f"{a} before {b}\ntier: {a},{b}\nforbid {b} -> {a}\nrequire {a}->{b} (mean) # why"
    assert read(text) == Knowledge(
        before=[pair], tiers=[pair], forbidden=[pair[::-1]], required=[(*pair, "mean")]
    )


def test_tetrads_sections_and_flags_become_tiers_and_edges(read):
    text = """/knowledge
        // A comment
        addtemporal
        3 e
        1*- a\tb
        2 "c d"
        4
        forbiddirect
        e f
        requiredgroup
        a b
        f
        requiredirect"""
    assert read(text) == Knowledge(
        tiers=[["a", "b"], ["c d"], ["e"]],
        forbidden=[("e", "f"), ("a", "b"), ("b", "a"), ("a", "e"), ("b", "e")],
        required=[("a", "f"), ("b", "f")],
    )


def test_in_tetrads_files_a_required_edge_overrides_a_forbidden_one(read):
    text = "/knowledge\naddtemporal\n1* a b\n2 c d\nforbiddirect\nc d\nrequiredirect\nc d\na b\n"
    assert read(text) == Knowledge(
        tiers=[["a", "b"], ["c", "d"]], forbidden=[("b", "a")], required=[("c", "d"), ("a", "b")]
    )
    known = Constraints.of(read(text + "d a"), "abcd")
    assert known.required[2, 3, 0]
    assert known.allowed[0, 2:, :2].tolist() == [[False, False], [True, False]]
    with pytest.raises(InputError, match="both requires and forbids"):
        Constraints.of(read("forbid a -> b\nrequire a -> b"), "ab")


def test_a_name_finds_the_column_that_prints_like_it(tmp_path):
    (tmp_path / "known").write_text("blood\xa0pressure before \xe2ge", "utf-8")
    names = ("blood pressure", "a\u0302ge")
    assert knowledge_from(tmp_path / "known", names)[0].before == (names,)


def test_tetrads_comma_form_keeps_spaces_in_names(read):
    text = '/knowledge comma\naddtemporal\n0 a b, "c,d"\nrequiredirect\na b, e'
    assert read(text) == Knowledge(tiers=[["a b", "c,d"]], required=[("a b", "e")])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "the file is empty"),
        ("a before b\n\na -> b", "line 3: expected 'A before B'"),
        ("tier: a,, b", "line 1: a name is missing"),
        ("tier: a\ntier: b, a", "line 2: 'a' is in another tier"),
        ("require a -> b (varience)", "did you mean 'variance'"),
        ("require a -> a", "cause itself"),
        ("forbid a -> b -> c", "one arrow"),
        ("forbid * -> *", "* stands for every variable only in"),
        ("forbid *, a -> b", "* stands for every variable only in"),
        ("forbid * -> a (mean)", "with no kind of edge"),
        ("require * -> a", "* stands for every variable only in"),
        ("forbid a <-> b", "one arrow"),
        ('tier: "a" "b"', "commas between names"),
        ('"a before b', "quotes around the whole"),
        ("/knowledge\naddtemporl", "line 2: expected a section, got 'addtemporl' (did you mean"),
        ("/knowledge\naddtemporal\na b", "line 3: expected a tier"),
        ("/knowledge\nforbiddirect\na b c", "line 3: expected a cause and an effect"),
        ("/knowledge\nforbiddengroup\na b", "lacks its line of effects"),
        ("tier: " + ",".join(map(str, range(999))), "limit of 500"),
        ("a before b\n" * 400_000, "limit of 4 MB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_faulty_statement_is_refused_with_its_line(read, text, cause):
    with pytest.raises(InputError) as caught:
        read(text)
    assert cause in str(caught.value)


def test_the_public_knowledge_files_fit_their_tables_or_name_what_does_not(shared_data):
    def constraints(name, **options):
        table = read_table(shared_data / f"uci/{name}.txt", **options)
        return Constraints.of(
            knowledge_from(shared_data / f"uci/{name}.knowledge.txt", ())[0], table.names
        )

    attack_chord_velocity = slice(1, 4)
    assert not constraints("airfoil").allowed[:, :, attack_chord_velocity].any()
    assert constraints("auto_mpg").before.sum() == 24
    with pytest.raises(InputError, match="'ShkW'"):
        constraints("abalone", ignore=["Sex"])
