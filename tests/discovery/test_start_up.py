"""A run loads only the method that it uses."""

import subprocess
import sys

RUN = """
import sys
from bcd_jax.cli import main
code = main(["discover", sys.argv[1], "--out", sys.argv[2], "--quiet"])
print(code, *sys.modules)
"""


def test_the_default_method_loads_no_learner(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,b\n" + "x,u\ny,v\nx,v\nx,u\ny,v\ny,u\nx,u\n" * 10)
    printed = subprocess.check_output(
        [sys.executable, "-c", RUN, table, tmp_path / "out"], text=True
    )
    code, *loaded = printed.splitlines()[-1].split()
    learners = "base", "enco", "variational.learner"
    assert code == "0"
    assert not {"flax", "optax", "chex", *(f"bcd_jax.learners.{x}" for x in learners)} & {*loaded}
