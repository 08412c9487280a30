"""Public data sets with known answers. docs/validation.md credits them."""

import numpy as np
import pandas as pd
import pytest

import ddm_engine as ddm

KUAIRAND = ddm.Model(
    choice="is_profile_enter",
    time="play_time_ms",
    time_unit="ms",
    step=0.25,
    window=15,
    gamma1="~ 1",
)
LEAKY = [-0.9117, -1.0146, 1.6826]


@pytest.fixture(scope="module")
def expert(shared_data):
    return pd.read_csv(shared_data / "med_dec.csv").query("group == 'experienced' and id == 2")


def test_kuairand_by_simulation(shared_data):
    fit = ddm.fit(shared_data / "kuairand" / "*.parquet", KUAIRAND, method="simulated")
    assert fit.converged
    assert fit.left_out == {"time is not positive": 22_263, "after the window": 70_129}
    assert fit.params.to_numpy() == pytest.approx(LEAKY, rel=0.03)


@pytest.mark.parametrize(
    ("exposure", "value", "estimates", "errors"),
    [
        (0, -511_743.95, LEAKY, [0.0053, 0.0101, 0.0043]),
        (
            30,
            -510_261.89,
            [-0.4937, -0.0917, 2.7930, -10.55, -9.86],
            [0.0037, 0.0040, 0.0152, 0.90, 0.85],
        ),
    ],
)
def test_kuairand_exactly(shared_data, exposure, value, estimates, errors):
    fit = ddm.fit(shared_data / "kuairand" / "*.parquet", KUAIRAND.replace(exposure=exposure))
    assert fit.converged
    assert fit.nobs == 135_937
    assert fit.llf == pytest.approx(value, abs=0.05)
    assert fit.params.to_numpy() == pytest.approx(estimates, rel=1e-3)
    assert fit.bse.to_numpy() == pytest.approx(errors, rel=0.02)


def test_fddms_first_fit(expert):
    free = dict.fromkeys(("ndt", "start", "mu1_sd"), "~ 1")
    fit = ddm.fit(
        expert,
        ddm.Model(choice="response", time="rt", upper="blast", mu1="~ 0 + classification", **free),
    )
    assert fit.llf == pytest.approx(-42.47181, abs=0.001)
    assert fit.params.to_numpy() == pytest.approx(
        [5.68131, -2.18866, 1.39546, 0.37645, -0.19798, 2.28130], abs=1e-3
    )
    assert fit.bse.to_numpy() == pytest.approx(
        [0.867, 0.526, 0.186, 0.0140, 0.0520, 0.475], rel=0.05
    )


def test_fddms_second_fit(expert):
    data = expert.assign(
        c=np.where(expert.classification == "blast", 1, -1),
        d=np.where(expert.difficulty == "easy", 1, -1),
    )
    fit = ddm.fit(
        data, ddm.Model(choice="response", time="rt", upper="non-blast", mu1="~ c * d", ndt="~ 1")
    )
    assert fit.llf == pytest.approx(-2.94755, abs=0.001)
    assert fit.params.to_numpy() == pytest.approx(
        [-0.5924, -2.6447, 0.2890, -1.4987, 1.032, 0.3938], abs=1e-3
    )
    assert fit.bse.to_numpy() == pytest.approx(
        [0.1189, 0.1529, 0.1181, 0.1327, 0.0545, 0.0118], rel=0.05
    )


def test_roitman(shared_data):
    model = ddm.Model(
        choice="correct", time="rt", mu1="~ 0 + coh", ndt="~ 1", lapse=0.02, deadline=2
    )
    # The published fit leaves its filter on time out of the likelihood.
    rows = pd.read_csv(shared_data / "roitman_rts.csv").query("monkey == 1 and 0.1 < rt < 1.65")
    fit = ddm.fit(rows, model, contaminants="none")
    assert fit.nobs == 2611
    assert fit.llf == pytest.approx(-205.487, abs=0.01)
    assert fit.params.to_numpy() == pytest.approx([10.308, 0.7460, 0.3079], abs=1e-3)


def test_speed_acc_fits_as_it_stands(shared_data):
    model = ddm.Model(
        choice="response",
        time="rt",
        upper="word",
        lower="nonword",
        window=3,
        lapse="~ 1",
        ndt="~ 1",
    )
    fit = ddm.fit(
        shared_data / "speed_acc.csv", model.replace(mu1="~ stim_cat", bound="~ condition")
    )
    assert fit.converged
    assert fit.nobs + sum(fit.left_out.values()) == 31_522
    assert set(fit.left_out) == {"after the window", "choice is neither upper nor lower"}
    assert (
        fit.conf_int().high["bound.condition[T.speed]"]
        < 0
        < fit.conf_int().low["mu1.stim_cat[T.word]"]
    )
    assert 0.25 < fit.params["ndt"] < 0.4


WORDS = ddm.Model(choice="response", time="rt", upper="word", lower="nonword", ndt="~ 1")


def test_every_person_of_speed_acc_fits_with_no_filter(shared_data):
    model = WORDS.replace(mu1="~ stim_cat")
    fits = ddm.fit(shared_data / "speed_acc.csv", model, by="id", check=False)
    assert fits.converged
    assert [0.2 < fits[person].params["ndt"] < 0.6 for person in fits] == [True] * 17


def test_a_drift_that_ignores_the_stimulus_is_poor(shared_data):
    fit = ddm.fit(shared_data / "speed_acc.csv", WORDS.replace(where="id == 1"), check=False)
    assert fit.adequacy["verdict"] == "poor"
    assert list(fit.adequacy["worst"][0]["cell"]) == ["stim_cat"]
    assert "poorly" in fit.report(shared_data / "speed_acc.csv").headline
