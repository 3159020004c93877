"""What a program must be like for a GPU or a TPU, checked on a machine that has neither."""

import re
from unittest import mock

import jax

_HOST_CALL = re.compile(r'custom_call @"?\w*callback|stablehlo\.(send|recv|infeed|outfeed)\b')
_PRODUCT = re.compile(r"stablehlo\.(dot_general|dot|convolution)\b")


def assert_portable(function, *arguments):
    """It exports for both, never calls the host, and multiplies matrices in full float32.

    `function` may be jitted. It is traced once for both, while `jax.default_backend()` says "gpu".
    JAX reuses what an inner `jit` has traced before, so give that function shapes of its own.
    Returns the text of each platform's module.
    """
    modules = {}
    fresh = jax.jit(lambda *arguments: function(*arguments))  # with no trace from the CPU
    for platform in ("cuda", "tpu"):
        with mock.patch.object(jax, "default_backend", return_value="gpu"):
            exported = jax.export.export(fresh, platforms=[platform])(*arguments)
        modules[platform] = text = exported.mlir_module()
        assert not _HOST_CALL.search(text), f"the program for {platform} calls the host"
        # By default a GPU would round the factors to TF32, and a TPU to bfloat16.
        rounded = [
            line.strip()
            for line in text.splitlines()
            if _PRODUCT.search(line) and "f32>" in line and line.count("HIGHEST") < 2
        ]
        assert not rounded, f"without precision='highest' on {platform}:\n" + "\n".join(rounded)
    return modules
