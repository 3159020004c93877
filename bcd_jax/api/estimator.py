"""`discover` as a scikit-learn estimator. No other module imports scikit-learn."""

import inspect
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import require_known
from bcd_jax.api.discover import discover
from bcd_jax.api.source import table_of
from bcd_jax.discovery.options import METHODS
from bcd_jax.graphs.knowledge import Knowledge
from bcd_jax.tables.sheet import default_names


class CausalDiscovery(BaseEstimator):
    """Takes the keyword arguments of `discover`, whose values are checked by `fit`.

    It can be cloned, pickled and made the last step of a pipeline. After `fit` it has:

    Attributes:
        posterior_: What `discover` returned.
        adjacency_matrix_: The selected graph, boolean, with a row for each cause. Its columns are
            `posterior_.names`, which lack any that were left out.
        n_features_in_: The number of columns that `fit` saw, used or not.
        feature_names_in_: Their names, if they all have text for one.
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
        self.method = method
        self.knowledge = knowledge
        self.seed = seed
        self.progress = progress
        self._options = options  # scikit-learn looks only for the parameters with a name above

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._options}

    def set_params(self, **params: Any) -> Self:
        """Set any of the arguments of `discover`, or an option of one of its methods."""
        require_known(params, [*_argument_names(), *self._options], "no such parameter")
        named = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self._options = self._options | params
        super().set_params(**named)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a DataFrame, an array or a file. `y` is ignored."""
        _check_array(X)
        self.posterior_ = discover(X, **self.get_params(deep=False))
        self.adjacency_matrix_ = self.posterior_.selected().to_numpy()
        seen = table_of(self.posterior_._result).seen
        names = list(getattr(X, "columns", () if list(seen) == default_names(len(seen)) else seen))
        self.n_features_in_ = len(seen)
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.method == "order" or self._options.get("drop_missing") is True
        )
        tags.input_tags.string = True
        return tags


def _argument_names() -> list[str]:
    arguments = inspect.signature(discover).parameters.values()
    named = [one.name for one in arguments if one.kind is one.KEYWORD_ONLY]
    return [*named, *(option for method in METHODS.values() for option in vars(method()))]


def _check_array(X: Any) -> None:
    """Refuse an array of the wrong shape or type in the words that scikit-learn's users know."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.names):
        try:
            check_array(
                X if sparse.issparse(X) else np.asarray(X),
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=2,
                ensure_min_features=2,
            )
        except (TypeError, ValueError) as error:
            raise InputError(" ".join(str(error).split())) from error
