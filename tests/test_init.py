"""`init` writes the model that an expert would start from, or asks one question."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import ddm_engine as ddm
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.data_schema.starter.template import template

N = 1200


def init(data, **overrides):
    text = template(open_source(data), **overrides)
    return ddm.Model.from_dict(tomllib.loads(text)), text


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def lab(random):
    side, right = random.choice(["f", "j"], N), random.random(N) < 0.8
    return pd.DataFrame(
        {
            "VP": np.repeat(np.arange(8), N // 8),
            "trials.thisN": np.tile(np.arange(N // 8), 8),
            "difficulty": random.choice(["easy", "hard"], N),
            "corrAns": side,
            "stim.started": np.arange(N) * 3.1,
            "Duration": random.choice([1000, 1500, 2000], N),
            "instr.rt": np.where(np.arange(N) % 150 == 0, 4.2, np.nan),
            "key_resp.keys": np.where(right, side, np.where(side == "f", "j", "f")),
            "key_resp.corr": right.astype(int),
            "key_resp.rt": (0.3 + random.gamma(2, 0.2, N)).round(4),
        }
    )


def test_a_lab_file(lab):
    model, text = init(lab.assign(richtig=lab["key_resp.corr"], slow=lab["key_resp.rt"] > 0.8))
    assert (model.choice, model.time, model.cluster) == ("key_resp.keys", "key_resp.rt", "VP")
    assert model.free == ("mu1", "bound", "ndt", "start")
    assert model.mu1 == "~ corrAns * (Duration + difficulty)"
    assert set(model.after_response) == {"richtig", "slow"}
    assert not any(word in text for word in ("click", "user", "exposure", "thisN"))


def test_accuracy_is_the_choice_where_the_stimulus_is_unknown(lab):
    renamed = {"key_resp.corr": "Stim.ACC", "key_resp.rt": "Stim.RT", "key_resp.keys": "Stim.RESP"}
    frame = lab.drop(columns="corrAns").rename(columns=renamed)
    model, _ = init(frame.assign(**{"Stim.RT": 1000 * frame["Stim.RT"]}))
    assert (model.choice, model.time, model.time_unit) == ("Stim.ACC", "Stim.RT", "ms")
    assert model.free == ("mu1", "bound", "ndt")


def test_a_folder_is_clustered_by_its_files(lab, tmp_path):
    for person, rows in lab.groupby("VP"):
        rows.drop(columns="VP").to_csv(tmp_path / f"{person}.csv", index=False, na_rep="None")
    (tmp_path / "9.csv").write_text("instr.keys,instr.rt\nspace,3.5\n")
    model, _ = init(tmp_path)
    assert (model.time, model.cluster) == ("key_resp.rt", "file")
    assert ddm.fit(tmp_path, model, check=False).nobs == N


def test_a_raw_ad_log(random):
    length, click = random.choice([5, 30], N), random.random(N) < 0.1
    gone = random.random(N) < 0.05
    start = pd.Timestamp("2026-12-01") + pd.to_timedelta(random.integers(0, 10**8, N), "ms")
    end = start + pd.to_timedelta(length, "s")
    waited = np.where(gone, 60_000, random.integers(500, 6000, N))
    log = {
        "user_id": random.integers(0, 300, N),
        "campaign_id": random.integers(0, 8, N),
        "volume": np.where(random.random(N) < 0.1, np.nan, random.random(N).round(1)),
        "ad_length": length,
        "action": np.where(gone, "timeout", np.where(click, "click", "close")),
        "ad_start_ts": start,
        "ad_end_ts": end,
        "action_ts": end + pd.to_timedelta(waited, "ms"),
        "ltv": np.where(click & ~gone, random.random(N), np.nan),
    }
    model, _ = init(pd.DataFrame(log))
    assert (model.time, model.upper, model.lower) == ("action_ts - ad_end_ts", "click", "close")
    assert (model.exposure, model.deadline, model.cluster) == ("ad_length", 60, "user_id")
    assert model.mu0 == model.mu1 == "~ fill(volume, 0) + missing(volume)"


def test_practice_and_other_screens_are_left_out_and_misses_are_kept(lab):
    late = lab["key_resp.rt"] > 1.1
    trials = lab.assign(task=np.where(lab["trials.thisN"] < 10, "Practice", "test"))
    trials.loc[late, ["key_resp.keys", "key_resp.rt"]] = "None", np.nan
    others = pd.DataFrame({"task": ["fixation", "test"] * 50, "VP": 1})
    model, _ = init(frame := pd.concat([trials, others]))
    assert model.deadline == pytest.approx(1.1, abs=0.005)
    fit, tested = ddm.fit(frame, model, check=False), trials.task == "test"
    assert (fit.nobs, fit.record.undecided) == (tested.sum(), (tested & late).sum())


def test_go_no_go(lab):
    go = lab["key_resp.keys"] == "f"
    frame = lab[["VP", "corrAns"]].assign(response=np.where(go, "space", None))
    model, _ = init(frame.assign(correct=lab["key_resp.corr"], rt=lab["key_resp.rt"].where(go)))
    assert (model.choice, model.upper, model.mu1) == ("response", "space", "~ corrAns")
    assert model.deadline >= lab["key_resp.rt"][go].max()


def test_names_that_only_resemble_a_role(lab, random):
    extra = {"subjective_value": random.integers(0, 99, N), "video": random.choice(["a", "b"], N)}
    copy = {"correct_keyboard_response": lab["key_resp.corr"], "age": 20 + lab.VP}
    model, _ = init(lab.assign(**extra, **copy))
    assert (model.cluster, model.step) == ("VP", None)
    assert model.after_response == ("correct_keyboard_response",)
    assert "age" not in model.mu1


def test_weights_and_times_that_include_the_ad(random):
    length, click = random.choice([15, 30], N), random.random(N) < 0.3
    log = {"clicked": click, "ad_length": length, "sample_weight": np.where(click, 1, 10)}
    model, _ = init(log | {"seconds": length + random.gamma(2, 1, N)})
    assert (model.weight, model.time) == ("sample_weight", "seconds - ad_length")


def test_what_no_model_can_mend_is_said(lab):
    assert "occur twice" in init([lab, lab[:300]])[1]
    side = np.where((lab.corrAns == "f") == (lab.VP % 2 == 0), "left", "right")
    assert (
        "differs between people"
        in init(lab[["VP", "key_resp.keys", "key_resp.rt"]].assign(side=side))[1]
    )
    assert init(lab)[1].splitlines()[1] == ""


def test_questions(lab, random):
    frame = pd.DataFrame({'Said "so"': ["no", "yes", "no", "yes", "no"], "RT (ms)": [410.5] * 5})
    model, _ = init(frame)
    assert (model.choice, model.upper, model.time_unit) == ('Said "so"', "yes", "ms")
    assert init(frame, upper="no", time_unit="s", choice=None)[0].lower == "yes"
    with pytest.raises(ddm.DataError, match=r"Which column holds the choice\?"):
        init(frame.assign(other=[0, 1, 0, 1, 0]))
    with pytest.raises(ddm.DataError, match=r"Which column holds the time\?.*'probe\.rt'"):
        init(lab.assign(**{"probe.rt": random.random(N)}))
    with pytest.raises(ddm.DataError, match="Which two choices"):
        init({"response": random.choice(list("abc"), N), "rt": lab["key_resp.rt"]})


@pytest.mark.parametrize(
    ("name", "mu1", "bound", "cluster"),
    [
        ("forstmann2008", "~ stimulus", "~ emphasis", "subject"),
        ("med_dec", "~ classification * difficulty", "~ 1", "id"),
        ("roitman_rts", "~ coh", "~ 1", None),
        ("speed_acc", "~ frequency", "~ condition", "id"),
        ("tavares2017_trials", "~ value_left + value_right", "~ 1", "subject"),
        ("ulrich2015_simon", "~ condition", "~ 1", "subject"),
    ],
)
def test_real_data(shared_data, name, mu1, bound, cluster):
    model, _ = init(shared_data / f"{name}.csv")
    assert (model.mu1, model.bound, model.ndt, model.cluster) == (mu1, bound, "~ 1", cluster)
