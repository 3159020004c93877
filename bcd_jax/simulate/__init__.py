"""Pure generators and interventions. All of them work under `jax.jit` and `jax.vmap`."""

from bcd_jax.simulate.bayes_nets import BayesNet, sample_study
from bcd_jax.simulate.interventions import (
    Environment,
    Scenario,
    first_environment,
    intervene_on_cause,
    intervene_on_effect,
    next_environment,
    sample_environments,
)
from bcd_jax.simulate.mean_variance import (
    MeanVarianceModel,
    sample_mean_variance_model,
    sample_table,
)
from bcd_jax.simulate.networks import (
    Experiments,
    Network,
    sample_experiments,
    sample_graph,
    sample_network,
)
from bcd_jax.simulate.pairs import Pair, sample_pair, sample_rows

__all__ = [
    "BayesNet",
    "Environment",
    "Experiments",
    "MeanVarianceModel",
    "Network",
    "Pair",
    "Scenario",
    "first_environment",
    "intervene_on_cause",
    "intervene_on_effect",
    "next_environment",
    "sample_environments",
    "sample_experiments",
    "sample_graph",
    "sample_mean_variance_model",
    "sample_network",
    "sample_pair",
    "sample_rows",
    "sample_study",
    "sample_table",
]
