"""The built-in example campaign. It is simulated: the paper's own data is private."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data_schema.spec.builtin import BUILTIN

ROWS = 194_510
TRUTH = BUILTIN["paper-heterogeneous"].replace(window=None)
"""Table 3 (2), with sigma1 = 2."""


def example_covariates(rows: int, seed: int, first_row: int = 0) -> pa.Table:
    """Devices whose means and standard deviations follow the paper's Table 1."""
    random = np.random.default_rng([seed, first_row])
    ios = random.random(rows) < 0.477
    android_version = random.choice([4, 5, 6, 7, 8], rows, p=[0.21, 0.31, 0.37, 0.1, 0.01])
    ios_version = random.choice([8, 9, 10, 11], rows, p=[0.01, 0.2, 0.74, 0.05])
    columns = {
        "android_version": android_version * ~ios,
        "volume": random.beta(0.821, 0.697, rows),
        "ios": ios.astype(np.int64),
        "ios_version": ios_version * ios,
        "samsung": (~ios & (random.random(rows) < 0.535)).astype(np.int64),
        "resolution": 0.15 + 4.2 * random.beta(1.114, 2.954, rows),
        "wifi": (random.random(rows) < 0.959).astype(np.int64),
    }
    return pa.table(columns)


def example_simon() -> Path:
    """The CSV file of a real Simon task: 5,363 trials of 16 people.

    It is from Ulrich, Schröter, Leuthold and Birngruber (2015), by way of the R package dRiftDM.

    Examples
    --------
    >>> ddm.example_simon().read_text().splitlines()[0]
    'subject,condition,correct,rt'
    """
    return Path(__file__).with_name("simon") / "simon.csv"
