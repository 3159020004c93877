"""What makes a sweep quick and small, without timing it."""

import json
import tracemalloc

import jax
import pytest
from helpers import SMALL, key

import bcd_jax
from bcd_jax.learners import CM, MM
from bcd_jax.simulate import Scenario


@pytest.mark.parametrize("learner", [MM(), CM()], ids=["mm", "cm"])
def test_a_cpu_takes_the_one_pass_gradient_and_no_autodiff(learner):
    traced = jax.jit(lambda key: learner.run(key, Scenario()).belief).trace(key())
    program = traced.lower(lowering_platforms=("cpu",)).as_text(debug_info=True)
    assert "one_pass.py" in program
    assert "transpose(jvp" not in program


def test_more_runs_take_the_same_chunks_and_memory_only_for_their_result():
    def swept(runs):
        tracemalloc.start()
        try:
            result = bcd_jax.sweep("cm", lam=0.2, runs=runs, **SMALL)
            return result, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    bcd_jax.sweep("cm", lam=0.2, runs=1, **SMALL)  # which compiles
    (few, low), (many, high) = swept(500), swept(5000)
    chunks = [json.loads(result.attrs["machine"])["chunk_size"] for result in (few, many)]
    assert chunks[0] == chunks[1]
    assert high - low < 4 * (many.nbytes - few.nbytes)
