"""`discover` in the shape of a scikit-learn estimator."""

from typing import Any, Self

import numpy as np

from bcd_jax.api.discover import discover
from bcd_jax.graphs.knowledge import Knowledge


class CausalDiscovery:
    """Takes the keyword arguments of `discover`, which are checked by `fit`.

    `sklearn.base.clone` works on it. After `fit` it has:

    Attributes:
        posterior_: What `discover` returned.
        adjacency_matrix_: The selected graph, boolean, with a row for each cause.
        feature_names_in_: The columns that were used.
        n_features_in_: Their number.
    """

    def __init__(
        self,
        *,
        method: str = "order",
        knowledge: Knowledge | str | None = None,
        seed: int = 0,
        progress: bool = False,
        **options: Any,
    ) -> None:
        self._params: dict[str, Any] = {
            "method": method,
            "knowledge": knowledge,
            "seed": seed,
            "progress": progress,
            **options,
        }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._params)

    def set_params(self, **params: Any) -> Self:
        self._params.update(params)
        return self

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn from a DataFrame, an array or a file. `y` is ignored."""
        self.posterior_ = discover(X, **self._params)
        self.adjacency_matrix_ = self.posterior_.selected().to_numpy()
        self.feature_names_in_ = np.array(self.posterior_.names, object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def __repr__(self) -> str:
        return f"CausalDiscovery({', '.join(f'{k}={v!r}' for k, v in self._params.items())})"
