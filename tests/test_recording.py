"""Data as it is recorded: windows, filters on time, timeouts, rounding and unseen choices."""

import naive
import numpy as np
import pandas as pd
import pytest
from naive import TRIALS, assert_recovers, trials
from scipy.integrate import quad
from scipy.optimize import minimize

import ddm_engine as ddm

MODEL = ddm.Model(ndt="~ 1")
DATA = trials(4000)
LATE = DATA.response_time > 1.2


def fit(data, method="exact", **keys):
    paths = {"paths": 60_000} if method == "simulated" else {}
    return ddm.fit(data, MODEL.replace(**keys), check=False, method=method, **paths)


def mass(choice, low, high, start=0.0, delay=0.3):
    """The true chance of this choice between two times."""

    def density(t):
        return naive.wiener_density(choice, t, 0.8, 0.8, start)

    low, high = max(low - delay, 1e-12), max(high - delay, 1e-12)
    return quad(lambda x: density(np.exp(x)) * np.exp(x), np.log(low), np.log(high), limit=200)[0]


def both(low, high):
    return mass(0, low, high) + mass(1, low, high)


@pytest.mark.parametrize(
    ("keys", "kept", "undecided"),
    [
        ({"window": [0.5, 1.5]}, both(0.5, 1.5), None),
        ({"window": [0.5, np.inf]}, 1 - both(0, 0.5), None),
        ({"window": [0.5, 1.5], "deadline": 2}, both(0.5, 1.5) + 1 - both(0, 2), 1 - both(0, 2)),
        ({"deadline": 2, "unseen": "lower"}, 1, 1 - mass(1, 0, 2)),
        ({"deadline": 2, "unseen": "lower", "where": "response_time > 0.5"},
         1 - mass(1, 0, 0.5), 1 - mass(1, 0, 2)),
    ],
)  # fmt: skip
def test_a_rows_likelihood_is_conditional_on_its_being_kept(keys, kept, undecided):
    rows = {"click": [1, None], "response_time": [0.9, None]}
    expected = np.log([naive.wiener_density(1, 0.6, 0.8, 0.8) / kept, (undecided or np.nan) / kept])
    found = ddm.log_likelihood(rows, ddm.Model(**TRIALS, **keys))
    assert found == pytest.approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("where", "window"),
    [
        ("0.45 < response_time < 1.65", (0.45, 1.65)),
        ("Response_Time <= 1.5 and x >= 0", 1.5),
        ("not (response_time < 0.5)", (0.5, np.inf)),
        ("missing(response_time) or abs(response_time - 1) < 0.5", (0.5, 1.5)),
        ("response_time > 0 and response_time != 999", None),
    ],
)
def test_bounds_on_the_time_become_the_window(where, window):
    found = fit(DATA.assign(x=1), where=where)
    assert found.model.window == window
    assert found.llf == pytest.approx(fit(DATA, window=window).llf)
    assert_recovers(found)
    assert ddm.Model.from_dict(found.model.to_dict()) == found.model


def test_a_filter_is_in_the_columns_unit_and_keeps_whole_steps():
    in_ms = DATA.assign(response_time=DATA.response_time * 1000)
    found = fit(in_ms, where="420 < response_time < 1500", time_unit="ms", step=0.05)
    assert found.model.window == (0.45, 1.45)
    assert found.nobs == DATA.response_time.between(0.45, 1.45).sum()


@pytest.mark.parametrize(
    "where", ["response_time > 0.5", "0.5 < response_time < 1", "click in [0, 1]"]
)
def test_a_filter_on_the_outcome_never_drops_a_timeout(where):
    found = fit(DATA.mask(LATE), deadline=1.2, where=where)
    assert found.record.undecided == LATE.sum()
    assert_recovers(found)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"where": "response_time < x"}, "selects rows by their outcome"),
        ({"where": "response_time < 0.6 or response_time > 1"}, "selects rows by their outcome"),
        ({"where": "click == x"}, "selects rows by their outcome"),
        ({"where": "click == 1"}, "leaves only one choice"),
        ({"mu1": "~ log(response_time)"}, "'response_time' is an outcome"),
        ({"bound": "~ click"}, "'click' is an outcome"),
        ({"mu1": "~ x", "after_response": "x"}, "'x' is an outcome"),
        ({"mu1": "~ speed"}, "'speed' follows the response time"),
        ({"mu1": "~ slow"}, "'slow' follows the response time"),
        ({"weight": "response_time"}, "cannot be a weight"),
        ({"where": "x == 0", "after_response": "x"}, "selects rows by their outcome"),
        ({"where": "x == 1 and not slow"}, r"by their time, in 'not slow'.*window = \["),
        ({"where": "speed > 0.7"}, "selects rows by their time"),
    ],
)
def test_other_uses_of_the_outcome_are_refused(keys, words):
    with pytest.raises(ddm.DDMError, match=words):
        fit(DATA.assign(x=np.arange(4000) % 2, speed=1 / DATA.response_time, slow=LATE), **keys)


KEYS, NAMED = DATA.click.map({1: "m", 0: "z"}), {"upper": "m", "lower": "z"}
JITTERED = 1.2 + np.random.default_rng(0).normal(0, 0.004, len(DATA))


def timed_out(choice, time, labels=DATA.click):
    return pd.DataFrame(
        {"click": labels.mask(LATE, choice), "response_time": DATA.response_time.mask(LATE, time)}
    )


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        (timed_out(0, np.nan), {}),
        (timed_out(DATA.click, np.nan), {}),
        (timed_out(0, 0), {}),
        (timed_out(np.nan, 0), {}),
        (timed_out(0, -999), {}),
        (timed_out(-1, -1), {}),
        (timed_out(1, 9999), {}),
        (timed_out(np.nan, JITTERED), {}),
        (timed_out("None", np.nan, KEYS), NAMED),
        (timed_out("None", 1.2, KEYS), {"upper": "m"}),
        (timed_out("miss", 0.7, KEYS), {"upper": "m", "timeout": "miss"}),
        (timed_out(0, 1.2), {"timeout": 1.2}),
        (timed_out(0, np.nan).astype(str).replace("nan", "NR"), {"timeout": ["NR", 0]}),
    ],
)
def test_a_timeout_is_undecided_however_it_is_coded(data, keys):
    found, expected = fit(data, deadline=1.2, **keys), fit(DATA, deadline=1.2)
    assert (found.left_out, found.record.undecided) == ({}, LATE.sum())
    assert found.llf == pytest.approx(expected.llf)


@pytest.mark.parametrize("time", [1.2, JITTERED], ids=["exactly", "nearly"])
def test_timeouts_with_a_choice_at_the_deadline_are_found_by_their_pile(time):
    found = fit(timed_out(0, time), deadline=1.2)
    assert found.record.note_codes == ["deadline_moved"]
    assert_recovers(found)


def test_ambiguous_timeouts_stop_and_either_answer_is_taken():
    data = DATA.mask(LATE)
    data.loc[np.flatnonzero(~LATE)[:100], "response_time"] = 0
    with pytest.raises(ddm.DataError, match=r"100 rows have a choice.*timeout = \[\]"):
        fit(data, deadline=1.2)
    assert fit(data, deadline=1.2, timeout=[]).left_out == {"time is not positive": 100}
    assert fit(data, deadline=1.2, timeout=["", 0]).record.undecided == LATE.sum() + 100
    with pytest.raises(ddm.DataError, match=r"timeout = \['miss'\]"):
        fit(timed_out("miss", 0.7, KEYS), deadline=1.2, **NAMED)


@pytest.mark.parametrize("choice", [np.nan, 0])
def test_timeouts_are_found_among_rounded_times(choice):
    data = DATA.assign(response_time=np.ceil(DATA.response_time * 4) / 4)
    late = DATA.response_time > 1
    data = data.assign(
        click=data.click.mask(late, choice), response_time=data.response_time.clip(0, 1)
    )
    found = fit(data, deadline=1, resolution=0.25, rounding="up")
    assert found.left_out == {}
    assert_recovers(found)


def test_an_anticipation_is_no_timeout():
    data = DATA.mask(LATE)
    data.loc[np.flatnonzero(~LATE)[:100], "response_time"] = np.linspace(-0.15, -0.01, 100)
    assert fit(data, deadline=1.2).left_out == {"time is not positive": 100}


@pytest.mark.parametrize(
    ("data", "keys", "words"),
    [
        (DATA[~LATE], {"deadline": 1.2}, "set window = 1.2 in place of deadline"),
        (timed_out(0, 1.2), {"where": "response_time != 1.2"}, "exactly 1.2 s"),
        (DATA.assign(response_time=DATA.response_time.where(DATA.click == 1)), {}, "go/no-go"),
        (
            DATA.assign(response_time=(DATA.response_time - 0.3) // 0.25 / 4),
            {"step": 0.25},
            "resolution",
        ),
    ],
)
def test_rows_that_were_lost_for_their_outcome_stop_the_fit(data, keys, words):
    with pytest.raises(ddm.DataError, match=words):
        fit(data, **keys)


def test_the_checks_see_the_few_rows_that_a_filter_keeps():
    data = trials(300_000).assign(person=np.arange(300_000) // 200)
    assert fit(data, where="person == 3").adequacy["rows"] == 200
    with pytest.raises(ddm.DataError, match="resolution"):
        fit(data.assign(response_time=np.ceil(data.response_time)), where="person == 3")


@pytest.mark.parametrize("time", [1.2, 999])
def test_a_pile_at_the_latest_time_asks_for_a_deadline(time):
    with pytest.raises(ddm.DataError, match="Set deadline"):
        fit(timed_out(0, time))


@pytest.mark.parametrize("spread", [0, 0.2, 0.55])
@pytest.mark.parametrize(("rounding", "lead"), [("nearest", 0.25), ("down", 0), ("up", 0.5)])
def test_a_rounded_time_has_the_chance_of_its_interval(rounding, lead, spread):
    model = ddm.Model(**TRIALS, ndt_range=spread, resolution=0.5, rounding=rounding)
    times = np.array([0.5, 1, 3])
    delays = 0.3 + spread * ((np.arange(200 if spread else 1) + 0.5) / (200 if spread else 1) - 0.5)
    edges = np.linspace(0, 4, 40_001)
    cumulative = np.append(0, naive.wiener_density(1, edges[1:] - 5e-5, 0.8, 0.8).cumsum() * 1e-4)
    low, high = (
        np.interp(times[:, None] + x - delays, edges, cumulative) for x in (-lead, 0.5 - lead)
    )
    found = ddm.log_likelihood({"click": [1] * 3, "response_time": times}, model)
    assert found == pytest.approx(np.log((high - low).mean(1)), abs=1e-4)


@pytest.mark.parametrize(
    ("width", "rounding", "function", "keys"),
    [
        (1, "up", np.ceil, {}),
        (0.5, "nearest", np.rint, {"where": "0.5 < response_time < 3"}),
        (0.25, "down", np.floor, {"deadline": 1.4}),
        (0.25, "nearest", np.rint, {"method": "simulated"}),
    ],
)
def test_coarse_times_ask_for_a_resolution_and_are_then_intervals(width, rounding, function, keys):
    data = trials(20_000)
    data = data.mask(data.response_time > keys.get("deadline", np.inf))
    data["response_time"] = function(data.response_time / width) * width
    with pytest.raises(ddm.DataError, match=f"resolution = {width} "):
        fit(data, **keys)
    found = fit(data, resolution=width, rounding=rounding, **keys)
    assert_recovers(found)
    assert found.adequacy["verdict"] == "good"


def test_whole_seconds_on_the_discrete_clock_are_sums_of_steps():
    model = ddm.read_model("paper-homogeneous")
    steps = np.exp(ddm.log_likelihood(naive.outcomes(np.arange(1, 61) / 4), model))
    rounded = model.replace(resolution=1, rounding="up")
    found = np.exp(ddm.log_likelihood(naive.outcomes(np.arange(1.0, 16)), rounded))
    assert found == pytest.approx(steps.reshape(-1, 4).sum(1), rel=1e-6)
    drawn = [ddm.simulate(None, x, rows=500, seed=1)[1].to_numpy() for x in (model, rounded)]
    assert (np.ceil(drawn[0]) == drawn[1]).all()


@pytest.mark.parametrize("width", [0.001, 1 / 60])
def test_a_fine_grid_is_taken_as_exact(width):
    assert_recovers(fit(DATA.assign(response_time=np.rint(DATA.response_time / width) * width)))


@pytest.mark.parametrize("start", [-0.9, -0.98, -0.999])
def test_ndt_range_is_exact_for_a_start_near_a_barrier(start):
    model = ddm.Model(**TRIALS, start=start, ndt_range=0.2)
    found = ddm.log_likelihood({"click": [0, 0], "response_time": [0.35, 0.41]}, model)
    expected = [mass(0, t - 0.1, t + 0.1, start) / 0.2 for t in (0.35, 0.41)]
    assert found == pytest.approx(np.log(expected), abs=1e-5)


@pytest.mark.parametrize("labels", [{}, {"upper": 1, "lower": 0}, {"where": "click != -1"}])
def test_a_person_with_no_errors_is_fitted(labels):
    data = trials(200, mu1=4.5, bound=1)
    assert data.click.all()

    def loss(x):
        elapsed = (data.response_time.to_numpy() - x[2]).clip(1e-3)
        return -np.log(naive.wiener_density(1, elapsed, x[0], x[1])).sum()

    best = minimize(loss, [4.5, 1, 0.3], method="Nelder-Mead", options={"xatol": 1e-6})
    assert fit(data, **labels).params.to_numpy() == pytest.approx(best.x, rel=1e-3)


@pytest.mark.parametrize(
    ("withheld", "method"),
    [(np.nan, "exact"), (999, "exact"), (1.5, "exact"), (np.nan, "simulated")],
)
def test_go_no_go_data_gets_its_likelihood(withheld, method):
    data = pd.concat([trials(1500, go, 3.5 * go - 1.5).assign(go=go) for go in (0, 1)])
    unseen = (data.click == 0) | (data.response_time > 1.5)
    data = data.assign(
        click=data.click.mask(unseen, 0), response_time=data.response_time.mask(unseen, withheld)
    )
    found = fit(data, method, mu1="~ go", deadline=1.5)
    assert found.model.unseen == "lower"
    assert_recovers(found, {"mu1.Intercept": -1.5, "mu1.go": 3.5, "bound": 0.8, "ndt": 0.3})


@pytest.mark.parametrize("users", [None, "all"])
def test_simulated_paths_give_the_likelihood_of_a_selection(users):
    model = ddm.Model(**TRIALS, step=0.1, window=[0.5, 1.5], deadline=2, guess=0.05)
    rows = {"click": [1, 0, None], "response_time": [0.9, 0.7, None]}
    found = ddm.log_likelihood(rows, model, method="simulated", users=users, paths=400_000)
    assert found == pytest.approx(ddm.log_likelihood(rows, model), abs=0.03)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"window": [2, 1]}, "to a later time"),
        ({"window": [1, 2, 3]}, "both ends"),
        ({"window": [0.1, 2], "step": 0.25}, "multiple of step"),
        ({"window": [3, 4], "deadline": 2}, "holds no time"),
        ({"timeout": -999}, "give the deadline"),
        ({"unseen": "lower"}, "needs a deadline"),
        ({"rounding": "up"}, "needs a resolution"),
        ({"resolution": 0.25, "step": 0.25}, "step of 0.125"),
    ],
)
def test_a_mistaken_recording_is_refused(keys, words):
    with pytest.raises(ddm.ModelError, match=words):
        ddm.Model(**keys)
