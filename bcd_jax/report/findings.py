"""Findings as the terminal and the pages show them: under a title, the gravest first."""

import re
from collections.abc import Iterable

from bcd_jax._base.findings import Finding

# A misread table spoils all that follows, so it comes first. Then comes what makes false edges,
# then what makes probabilities rough, and last what the probabilities already allow for.
_TITLES = {
    "not_identified": "The table cannot give this effect",
    "suspect_layout": "The table may have been misread",
    "suspect_targets": "The targets may have been misread",
    "suspect_value": "A value that may not be a measurement",
    "suspect_column": "A column that may not be a variable",
    "derived_column": "A column computed from others",
    "parts_of_a_whole": "Parts of a whole",
    "duplicate_rows": "Repeated rows",
    "dependent_rows": "Rows that depend on each other",
    "contradicted_knowledge": "The table contradicts the knowledge",
    "hidden_cause": "A likely hidden cause",
    "poor_fit": "A poor fit",
    "instrument": "Estimated by an instrument",
    "outside_data": "A value that the data hardly cover",
    "poor_overlap": "Rows that are hard to compare",
    "unsure_order": "The outcome may come first",
    "two_answers": "Two answers",
    "unsure_path": "The graphs are less sure",
    "not_converged": "The search did not settle",
    "unfitted": "Some causes could not be fitted",
    "parent_limit": "A column may have more causes",
    "few_rows": "Few rows",
    "many_gaps": "Many gaps",
    "unsure_direction": "Unsure directions",
    "identifier": "An identifier was left out",
    "uncoded": "A reason for doubt",
}


def first_sentence(message: str) -> tuple[str, str]:
    """And the rest. A full stop inside a quoted name ends none.

    >>> first_sentence("'No. Of' has 0.5 gaps. Fill them.")
    ("'No. Of' has 0.5 gaps.", 'Fill them.')
    """
    first = re.match(r"(?s)(?>\B'[^']*+'|.)*?\.(?= [A-Z'])", message)
    return (first[0], message[first.end() + 1 :]) if first else (message, "")


def titled(findings: Iterable[Finding]) -> list[tuple[str, Finding]]:
    """A code without a title, as from a later release, comes last and is spelled out.

    >>> codes = "new_doubt", "few_rows", "hidden_cause"
    >>> [title for title, _ in titled(Finding(code, (), "") for code in codes)]
    ['A likely hidden cause', 'Few rows', 'New doubt']
    """
    ranks = {code: rank for rank, code in enumerate(_TITLES)}
    return [
        (_TITLES.get(finding.code, finding.code.replace("_", " ").capitalize()), finding)
        for finding in sorted(findings, key=lambda finding: ranks.get(finding.code, len(ranks)))
    ]
