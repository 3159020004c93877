"""The graphs of other libraries, as pandas or NumPy would hold them."""

from typing import Any


def unwrapped(answer: Any) -> Any:
    """A graph of causal-learn as a DataFrame of its marks, and a sparse matrix as an array."""
    # causal-learn wraps its graph: GES in a dict, PC in an object, and FCI in a tuple.
    if isinstance(answer, dict) and "G" in answer:
        answer = answer["G"]
    elif isinstance(answer, tuple) and answer and hasattr(answer[0], "get_node_names"):
        answer = answer[0]
    elif not hasattr(answer, "columns"):
        answer = getattr(answer, "G", answer)
    if hasattr(answer, "get_node_names"):
        import pandas as pd

        return pd.DataFrame(answer.graph, answer.get_node_names(), answer.get_node_names())
    return answer.toarray() if hasattr(answer, "toarray") else answer
