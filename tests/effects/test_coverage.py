"""Over fresh tables, an effect's interval means what it says."""

import numpy as np
import pandas as pd
from effect_systems import ROWS, discover, holds


def confounded(seed):
    """Spraying adds 1 to the crop, and rain hides that."""
    rain, a, b = np.random.default_rng(seed).normal(size=(3, ROWS))
    sprayed = 1 * (0.7 * rain + a > 0)
    return pd.DataFrame({"rain": rain, "sprayed": sprayed, "crop": sprayed - 2 * np.tanh(rain) + b})


def ideal_width(table):
    """Of the 95% interval by least squares, with the true curve and the true noise."""
    terms = np.stack([table["sprayed"], np.tanh(table["rain"]), np.ones(ROWS)])
    return 2 * 1.96 * np.linalg.inv(terms @ terms.T)[0, 0] ** 0.5


def test_intervals_hold_the_truth_and_are_as_wide_as_the_error_calls_for():
    tables = list(map(confounded, range(8)))
    changes = [discover(one, *one).effect("sprayed", "crop", (0, 1)).mean_change for one in tables]
    assert sum(holds(change, 1) for change in changes) >= 6  # as in 99.4% of trials, at 95% each
    widths = np.array([change.high - change.low for change in changes])
    assert 0.85 < np.mean(widths / list(map(ideal_width, tables))) < 1.25
