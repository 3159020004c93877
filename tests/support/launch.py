"""`bcd` in a real process, which pauses after each chunk so that a test can kill it midway.

python launch.py PAUSE_SECONDS COMMAND…
"""

import signal
import sys
import time

from compiling import optimise_only_the_product

from bcd_jax.cli import main
from bcd_jax.sweeps import hosts, program, workers


def pausing_program(plan, layout):
    train = program.chunk_program(plan, layout)

    def train_and_pause(places):
        runs = train(places)
        time.sleep(float(sys.argv[1]))
        return runs

    return train_and_pause


if __name__ == "__main__":
    optimise_only_the_product()
    # A test runner in the background hands down an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    workers.chunk_program, hosts.PATIENCE_SECONDS = pausing_program, 8
    sys.exit(main(sys.argv[2:]))
