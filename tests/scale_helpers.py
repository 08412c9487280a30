"""The data and tools that the tests of large fits share."""

from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import ddm_engine as ddm
from ddm_engine.cli.main import app
from ddm_engine.engine.runtime.checkpoint import Checkpoint

ROWS = 50_000
MODEL = ddm.Model(mu1="~ x + z", gamma1="~ 1", step=0.25)
TRUTH = MODEL.replace(mu1={"Intercept": -0.5, "x": 0.3, "z": -0.2}, gamma1=0.1, bound=1.5)
HELD, STREAMED = 10, 1
"""Megabytes with which these rows fill several blocks that are held, and that are not."""


@cache
def campaign(rows=ROWS, truth=TRUTH):
    random = np.random.default_rng(1)
    covariates = {
        "x": random.normal(size=rows),
        "z": random.random(rows),
        "site": random.integers(40, size=rows),
        "w": random.uniform(0.5, 2, rows),
    }
    return ddm.simulate(pa.table(covariates), truth, seed=2, device="cpu")


def with_column(table, name, values):
    table = table.drop_columns(name) if name in table.column_names else table
    return table.append_column(name, [values])


def fit(data, model=MODEL, **options):
    return ddm.fit(data, model, **{"device": "cpu", "check": False} | options)


def assert_same(found, expected):
    assert found.converged
    assert (abs(found.params - expected.params) / expected.bse).max() < 1e-6
    assert found.bse.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=5e-3)
    assert found.llf == pytest.approx(expected.llf, abs=1e-2)
    assert (found.nobs, found.left_out) == (expected.nobs, expected.left_out)
    assert found.record.data_digest == expected.record.data_digest


def content(result):
    return result.record.to_dict() | {"seconds": 0}


@contextmanager
def stopping_after(steps):
    """Ctrl-C comes once this many steps are saved. Yields the keys of those that were."""
    write, keys = Checkpoint.write, []

    def counted(self, key, value):
        write(self, key, value)
        keys.append(key)
        if len(keys) == steps:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", counted)
        yield keys


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments), "--no-check"])
