"""Prints the public API: a line for each name, argument and flag."""

import importlib
import inspect

import bcd_jax
from bcd_jax import cli
from bcd_jax.cli.parser import Parser
from bcd_jax.learners.base import Options

MODULES = "biases", "learners", "simulate", "training"
# Their constructors are not public.
ONLY_RETURNED = "Posterior", "Effect", "MeanVarianceModel", "Network", "BayesNet"


def public_api():
    for module in (bcd_jax, *(getattr(bcd_jax, name) for name in MODULES)):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for command in cli._COMMANDS:
        importlib.import_module(f"bcd_jax.cli.{command}").add_flags(
            parser := Parser(add_help=False)
        )
        yield from (f"bcd {command} {flag}" for flag in parser.flags)


def described(name, thing):
    yield name
    if inspect.isroutine(thing):
        yield from arguments(name, thing)
    elif inspect.isclass(thing) and not issubclass(thing, Exception):
        if thing.__name__ not in ONLY_RETURNED:
            yield from arguments(name, thing)
        if issubclass(thing, Options):
            members = {"run", "fit"} & set(dir(thing))
        else:
            members = {*vars(thing), *getattr(thing, "__dataclass_fields__", ())}
        for member in sorted(members):
            if not member.startswith("_") and member != "replace":  # which flax adds
                value = getattr(thing, member, None)
                yield from described(f"{name}.{member}", inspect.isroutine(value) and value)


def arguments(name, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.name != "self" and not argument.name.startswith("_"):
            by_place = argument.kind is argument.POSITIONAL_OR_KEYWORD
            yield f"{name}({f'{place}: ' * by_place}{argument.name})"


if __name__ == "__main__":
    print(*public_api(), sep="\n")
