"""One small table in every format that is read."""

import bz2
import gzip
import io
import json
import lzma
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import pyreadstat

FIXTURES = Path(__file__).parents[1] / "fixtures"
# LibreOffice saved this table as table.xls and table.ods, and ReadStat as table.sas7bdat.
TABLE = pd.DataFrame(
    {
        "dose": [(7 * i % 24) / 4 for i in range(24)],
        "visits": [i * i % 5 for i in range(24)],
        "city": [["Köln", "Oslo", "Rome"][i * 5 % 7 % 3] for i in range(24)],
    }
)


def as_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(members):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    return as_bytes(write)


def written(form, frame, **options):
    """As pyreadstat writes it, for the form "dta", "sav" or "xport"."""
    with tempfile.TemporaryDirectory() as folder:
        getattr(pyreadstat, f"write_{form}")(frame, path := Path(folder, "table"), **options)
        return path.read_bytes()


def in_new_formats():
    text, records = TABLE.to_csv(index=False).encode(), TABLE.to_dict("records")
    lines = TABLE.to_json(orient="records", lines=True)
    orients = ("records", "columns", "index", "split")
    return {
        **{form: (FIXTURES / f"table.{form}").read_bytes() for form in ("xls", "ods", "sas7bdat")},
        **{form: written(form, TABLE) for form in ("dta", "sav", "xport")},
        "dta 114": as_bytes(lambda file: TABLE.to_stata(file, write_index=False, version=114)),
        "zsav": written("sav", TABLE, compress=True),
        "xport 5": written("xport", TABLE, file_format_version=5),
        **{f"json {orient}": TABLE.to_json(orient=orient).encode() for orient in orients},
        "json lists": json.dumps(TABLE.to_dict("list")).encode("utf-16"),
        "json rows": json.dumps([list(TABLE), *TABLE.to_numpy().tolist()], indent=1).encode(),
        "json wrapped": json.dumps({"tags": ["a"], "results": records}, indent=1).encode(),
        "jsonl": lines.encode(),
        "jsonl comment": f"// exported\r\n{lines}".encode("utf-8-sig"),
        "bz2": bz2.compress(text),
        "xz": lzma.compress(text),
        "zip": zipped({"a/": "", "a/t.csv": text, "__MACOSX/a/._t.csv": "x"}),
        "zipped ods": zipped({"t.ods": (FIXTURES / "table.ods").read_bytes()}),
        "gzipped sav": gzip.compress(written("sav", TABLE), mtime=0),
    }
