"""The experiments of the papers whose learners we run, beside their published figures."""

import argparse

from benchmarks.parts import categorical, enco_graphs, meta_transfer_variants, sachs


def main() -> None:
    tables = {
        "sachs": lambda given: sachs.table(given or ["order", "variational", "poster"], repeats),
        "networks": lambda given: categorical.table(given or list(categorical.METHODS)),
        "enco-25": lambda given: enco_graphs.table(given or ["enco", "GraphENCO"], repeats),
        "figure-8": lambda _: meta_transfer_variants.table(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--methods", nargs="+", help="default: all that the table has")
    parser.add_argument("--repeats", type=int, default=2, help="of a table's random draws")
    arguments = parser.parse_args()
    repeats: int = arguments.repeats
    tables[arguments.table](arguments.methods)


if __name__ == "__main__":
    main()
