"""Run a sweep and time it. The flags are those of `bcd sweep`.

python benchmarks/run_sweep.py --learner cm --epsilon 0.1 1 10 --lam 0 0.5 1 --out results/cm

It uses every device, joins other hosts with --distributed, and resumes from what --out holds.
"""

import sys
import time

from bcd_jax.cli import main

if __name__ == "__main__":
    wall, cpu = time.perf_counter(), time.process_time()
    code = main(["sweep", *sys.argv[1:]])
    # After the command, whose start-up is part of the time.
    from bcd_jax.sweeps.hosts import process_number

    if code == 0 and process_number() == 0:
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{wall:.1f} s, {cpu:.1f} CPU s, with start-up, compilation and the figure")
    sys.exit(code)
