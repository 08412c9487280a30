"""Times in the wrong unit, or with signs, stop every command that reads them."""

import numpy as np
import pytest
from naive import TRIALS, assert_recovers, trials

import ddm_engine as ddm

DATA = trials(1000)
ONE_IN_TEN = np.arange(1000) < 100


def times(factor):
    return DATA.assign(response_time=DATA.response_time * factor)


@pytest.mark.parametrize(
    "command", [ddm.fit, ddm.likelihood, ddm.predict, ddm.evaluate, ddm.report]
)
@pytest.mark.parametrize(
    ("data", "keys", "words"),
    [
        (times(1000), {}, "look like milliseconds"),
        (times(1000), {"where": "response_time < 1650"}, "look like milliseconds"),
        (times(1000), {"time_unit": "ms", "deadline": 3500}, "deadline = 3500 looks like"),
        (times(1000), {"time_unit": "ms", "window": [100, 3500]}, "window = 3500 looks like"),
        (times(1000), {"time_unit": "ms", "window": 2000, "where": "response_time > 99"}, "2000"),
        (DATA.assign(ad=30_000), {"exposure": "ad", "mu0": 0, "gamma0": -1}, "must be in seconds"),
        (times(2 * DATA.click - 1), {"where": "response_time > 0.1"}, "negative times"),
        (DATA, {"ndt": 300}, "ndt = 300 looks like"),
        (DATA, {"time_unit": "ms"}, "too fast for a response"),
        (times(np.where(ONE_IN_TEN, 1000, 1)), {}, "mix units"),
        (times(np.where(ONE_IN_TEN, 1000, 1)), {"deadline": 3}, "mix units"),
        (times(np.where(ONE_IN_TEN, 1, 1000)), {"time_unit": "ms"}, "mix units"),
        (times(2 * DATA.click - 1), {}, "negative times"),
        (times(2 * DATA.click - 1), {"deadline": 3}, "negative times"),
    ],
)
def test_the_cause_is_named(command, data, keys, words):
    fixed = {} if command in (ddm.fit, ddm.likelihood) else TRIALS
    with pytest.raises(ddm.DDMError, match=words):
        command(data, ddm.Model(**fixed | keys))


def test_a_fit_knows_the_size_of_its_own_times():
    idle = DATA.assign(response_time=DATA.response_time.mask(np.arange(1000) == 5, 2000))
    fit = ddm.fit(idle, ddm.Model(ndt="~ 1", time_unit="s"), check=False)
    with pytest.raises(ddm.DataError, match="look like milliseconds"):
        fit.predict(times(1000))


@pytest.mark.parametrize(
    "odd", [np.linspace(60, 600, 30), np.linspace(-0.1, -0.01, 30), np.full(30, -1.0)]
)
def test_idle_people_anticipations_and_codes_are_not_taken_for_units_or_signs(odd):
    data = DATA.copy()
    data.loc[:29, "response_time"] = odd
    assert_recovers(ddm.fit(data, ddm.Model(ndt="~ 1"), check=False))
