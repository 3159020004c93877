"""The product beside plain JAX and plain PyTorch, at the paper's size, in one run."""

import argparse
import importlib.util
import os
from functools import partial
from typing import Any

from benchmarks.timing import Prepare, Timing, Work, time_together, usable_cores

LAM = 0.2


def product(learner: str, runs: int, **options: Any) -> Work:
    import bcd_jax

    def work(runs: int) -> list[float]:
        result = bcd_jax.sweep(learner, lam=LAM, runs=runs, progress=False, **options)
        return result["belief"].isel(epoch=-1).values.ravel().tolist()

    work(1)
    return partial(work, runs)


def plain_jax(model: str, runs: int, epochs: int) -> Work:
    import jax

    from benchmarks.baselines import gated_jax

    keys = jax.random.split(jax.random.key(0), runs)
    run = partial(gated_jax.run, model=model, lam=LAM, epochs=epochs)
    compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
    return lambda: compiled(keys).tolist()


def plain_torch(model: str, epochs: int) -> Work:
    import torch

    from benchmarks.baselines import gated_torch

    torch.set_num_threads(1)
    gated_torch.run(0, model, epochs=1)
    return lambda: [gated_torch.run(0, model, lam=LAM, epochs=epochs)]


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
    parser.add_argument("--learners", nargs="+", choices=["mm", "cm"], default=["mm", "cm"])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each version takes")
    parser.add_argument("--epochs", type=int, default=300)
    arguments = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    has_torch = importlib.util.find_spec("torch") is not None
    if not has_torch:
        print("PyTorch is not installed, so its rows are left out. `make bench` installs it.")
    for name in arguments.learners:
        ours = partial(product, name, 800, epochs=arguments.epochs)
        contenders: dict[str, tuple[Prepare, int]] = {"bcd_jax": (ours, 1)}
        if len(usable_cores()) > 1:
            contenders["bcd_jax, 2 cores"] = (ours, 2)
        contenders["plain JAX"] = (partial(plain_jax, name, 100, arguments.epochs), 1)
        if has_torch:
            contenders["plain PyTorch"] = (partial(plain_torch, name, arguments.epochs), 1)
        report(name.upper(), time_together(contenders, arguments.rounds))


if __name__ == "__main__":
    main()
