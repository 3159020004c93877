"""The product beside plain JAX and plain PyTorch, at the paper's size, in one run."""

import argparse
import importlib.util
import os
from functools import partial
from typing import Any

from benchmarks.parts.timing import Prepare, Timing, Work, time_together, usable_cores

LAM = 0.2
# Enough runs of the product for each turn to take some seconds.
RUNS = {"mm": 768, "cm": 768, "meta-transfer": 6400, "enco": 512}
_REDUCED = {"epochs": 3, "distribution_steps": 200, "graphs": 20, "hidden": 32}  # as in a sweep
# The variables, the runs and the options of each graph learner. All versions train as long.
GRAPHS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "enco-5": (5, 100, _REDUCED),
    "enco-5-full": (5, 12, {"epochs": 3}),
    "enco-25": (25, 1, {"epochs": 1}),
    "poster-5": (5, 100, {"rounds": 20, "poster": True}),
    "variational-5": (5, 100, {"rounds": 20}),
}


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

    from benchmarks.baselines import enco_torch, gated_torch, meta_torch, variational_torch

    torch.set_num_threads(1)
    gated_torch.run(0, "cm", epochs=1)  # PyTorch's first optimiser step imports a good deal
    if learner in GRAPHS:
        settings, data = _graph_task(learner)
        if learner.startswith("enco"):
            return lambda: [enco_torch.on_table(0, data, settings)]
        return lambda: [variational_torch.run(0, data, settings.rounds)]
    others: dict[str, Any] = {"meta-transfer": meta_torch.run, "enco": enco_torch.run}
    run = others.get(learner, partial(gated_torch.run, model=learner))
    return lambda: [run(seed, lam=LAM) for seed in range(2)]


def own_batches(name: str, vmap: bool) -> Work:
    """A researcher's own batch of a learner's runs."""
    import jax

    from bcd_jax import learners, simulate, training

    run, keys = learners.REGISTRY[name]().run, jax.random.split(jax.random.key(0), 128)
    many = jax.jit(jax.vmap(run, (0, None))) if vmap else partial(training.run_many, run)
    many(keys, scenario := simulate.Scenario(lam=LAM))
    return lambda: many(keys, scenario).answer.tolist()


def product_on_graphs(name: str) -> Work:
    import jax

    from bcd_jax import training

    (learner, data), keys = _graph_task(name), jax.random.split(jax.random.key(0), GRAPHS[name][1])

    def work(keys: jax.Array) -> list[float]:
        edges = training.run_many(learner.run, keys, data).edge_probabilities
        return edges.reshape(len(keys), -1).mean(axis=1).tolist()

    work(keys[:8])
    return partial(work, keys)


def _graph_task(name: str) -> tuple[Any, Any]:
    """A learner and its data."""
    import jax

    from bcd_jax import learners, simulate

    (variables, _, options), keys = GRAPHS[name], jax.random.split(jax.random.key(0), 3)
    if not name.startswith("enco"):
        model = simulate.sample_mean_variance_model(keys[0], variables)
        rows = simulate.sample_table(keys[1], model, 1000)
        return learners.Variational(**options), jax.device_get(rows)
    network = simulate.sample_network(keys[1], simulate.sample_graph(keys[0], "random", variables))
    data, _ = jax.device_get(simulate.sample_experiments(keys[2], network))
    return learners.GraphENCO(**options), data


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
    parser.add_argument("--learners", nargs="+", choices=[*RUNS, *GRAPHS], default=[*RUNS, *GRAPHS])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each version takes")
    arguments = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    has_torch = importlib.util.find_spec("torch") is not None
    if not has_torch:
        print("PyTorch is not installed, so its rows are left out. `make bench` installs it.")
    for name in arguments.learners:
        ours = partial(product_on_graphs if name in GRAPHS else product, name)
        contenders: dict[str, tuple[Prepare, int]] = {"bcd_jax": (ours, 1)}
        if len(usable_cores()) > 1 and name in RUNS:
            contenders["bcd_jax, 2 cores"] = (ours, 2)
        if name in ("mm", "cm"):
            contenders["plain JAX"] = (partial(plain_jax, name), 1)
            contenders["our run under vmap"] = (partial(own_batches, name, vmap=True), 1)
            contenders["run_many"] = (partial(own_batches, name, vmap=False), 1)
        if has_torch and name != "variational-5":  # whose objective has no port
            contenders["plain PyTorch"] = (partial(plain_torch, name), 1)
        report(name.upper(), time_together(contenders, arguments.rounds))


if __name__ == "__main__":
    main()
