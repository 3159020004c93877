"""How the tests compile. Most of their time would otherwise be LLVM's."""

import jax

from bcd_jax._base import compilation

TUNED = (
    compilation.SMALL_KERNELS,
    compilation.MATRIX_KERNELS,
    compilation.FITTING_KERNELS,
)


def optimise_only_the_product():
    """The tests' own small programs get no optimisation, and the product's that of users."""
    jax.config.update("jax_disable_most_optimizations", True)
    for options in TUNED:
        options.update(xla_backend_optimization_level=3, xla_llvm_disable_expensive_passes=False)
