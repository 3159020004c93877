"""The product beside plain JAX and plain PyTorch, at the paper's size, in one run."""

import argparse
import importlib.util
import os
from functools import partial
from typing import Any

from benchmarks.timing import Prepare, Timing, Work, time_together, usable_cores

LAM = 0.2
# Enough runs of the product for each turn to take some seconds.
RUNS = {"mm": 768, "cm": 768, "meta-transfer": 6400, "enco": 512}
TABLE = "enco-25"


def product(learner: str) -> Work:
    import bcd_jax

    def work(runs: int) -> list[float]:
        result = bcd_jax.sweep(learner, lam=LAM, runs=runs, progress=False)
        return result["belief"].isel(epoch=-1).values.ravel().tolist()

    work(1)
    return partial(work, RUNS[learner])


def plain_jax(model: str) -> Work:
    import jax

    from benchmarks.baselines import gated_jax

    keys = jax.random.split(jax.random.key(0), 100)
    compiled = jax.jit(jax.vmap(partial(gated_jax.run, model=model, lam=LAM))).lower(keys).compile()
    return lambda: compiled(keys).tolist()


def plain_torch(learner: str) -> Work:
    import torch

    from benchmarks.baselines import enco_torch, gated_torch, meta_torch

    torch.set_num_threads(1)
    gated_torch.run(0, "cm", epochs=1)  # PyTorch's first optimiser step imports a good deal
    if learner == TABLE:
        data = _table()
        return lambda: [enco_torch.first_epoch(data.observational, data.interventional)]
    others: dict[str, Any] = {"meta-transfer": meta_torch.run, "enco": enco_torch.run}
    run = others.get(learner, partial(gated_torch.run, model=learner))
    return lambda: [run(seed, lam=LAM) for seed in range(2)]


def product_on_table() -> Work:
    """The first epoch is the product's slowest, since no two masks are alike yet."""
    from bcd_jax.learners import GraphENCO

    enco = GraphENCO(epochs=1)
    data = _table()
    enco.fit(data)
    return lambda: [float(enco.fit(data).existence.sum() / (25 * 24))]


def _table() -> Any:
    import jax

    from bcd_jax import simulate

    graph_key, network_key, data_key = jax.random.split(jax.random.key(0), 3)
    network = simulate.sample_network(network_key, simulate.sample_graph(graph_key, "random", 25))
    return jax.device_get(simulate.sample_experiments(data_key, network)[0])


def report(title: str, timings: dict[str, Timing]) -> None:
    ours = timings["bcd_jax"]
    print(f"\n{title:18} runs  CPU ms/run  × bcd_jax  wall ms/run  compile s  mean result")
    for name, (cpu, wall, compilation, runs, mean) in timings.items():
        compiled = "" if "PyTorch" in name else f"{compilation:.1f}"
        print(
            f"{name:18} {runs:4} {1e3 * cpu:11.2f} {cpu / ours.cpu:10.1f} {1e3 * wall:12.2f} "
            f"{compiled:>10} {mean:12.3f}"
        )
    if two := timings.get("bcd_jax, 2 cores"):
        print(f"Two cores are {ours.wall / two.wall:.2f} times as fast as one.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="+", choices=[*RUNS, TABLE], default=[*RUNS, TABLE])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each version takes")
    arguments = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    has_torch = importlib.util.find_spec("torch") is not None
    if not has_torch:
        print("PyTorch is not installed, so its rows are left out. `make bench` installs it.")
    for name in arguments.learners:
        ours = product_on_table if name == TABLE else partial(product, name)
        contenders: dict[str, tuple[Prepare, int]] = {"bcd_jax": (ours, 1)}
        if len(usable_cores()) > 1 and name != TABLE:
            contenders["bcd_jax, 2 cores"] = (ours, 2)
        if name in ("mm", "cm"):
            contenders["plain JAX"] = (partial(plain_jax, name), 1)
        if has_torch:
            contenders["plain PyTorch"] = (partial(plain_torch, name), 1)
        report(name.upper(), time_together(contenders, arguments.rounds))


if __name__ == "__main__":
    main()
