"""Models, model files and the built-in models."""

import os
import pickle
import subprocess
import sys

import pytest

from ddm_engine.data_schema.errors import ModelError
from ddm_engine.data_schema.spec.builtin import BUILTIN
from ddm_engine.data_schema.spec.model import Model
from ddm_engine.data_schema.spec.model_file import read_model
from ddm_engine.data_schema.spec.parameters import PARAMETERS

FILE = """\
[data]
choice = "réponse"
upper = "install"
window = 15

[process]
exposure = 30
step = 0.25

[parameters]
mu1 = "~ volume + wifi"
sigma1 = 2
mu0 = { Intercept = -0.0758, "group[T.b]" = 0.118 }

[initial]
gamma0 = -0.2
mu1.volume = 0.3
"""


def test_defaults_follow_the_exposure():
    model = Model()
    assert list(model.parameters) == list(PARAMETERS)
    assert model.free == ("mu1", "bound")
    assert (model.uses("sigma1"), model.uses("ndt"), model.two_stage) == (True, False, False)
    two_stage = model.replace(exposure="ad_length")
    assert two_stage.free == ("mu1", "bound", "mu0", "gamma0")
    assert two_stage.replace(exposure=None) == model


def test_a_model_cannot_be_changed():
    table = {"Intercept": 1.0}
    model = Model(mu1=table)
    table["x"] = model.mu1["x"] = model.parameters["mu1"]["x"] = 2.0
    assert model.mu1 == {"Intercept": 1.0}
    with pytest.raises(AttributeError, match="replace"):
        model.step = 0.5


@pytest.mark.parametrize("model", [*BUILTIN.values(), Model(where="x > 1", initial={"mu1": 1})])
def test_round_trips(model):
    assert Model.from_dict(model.to_dict()) == model == pickle.loads(pickle.dumps(model))
    assert hash(model) == hash(model.replace())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"gama1": 1}, "Did you mean 'gamma1'"),
        ({"window": 5, "deadline": 5}, "not both"),
        ({"window": 1.1, "step": 0.25}, "multiple of step"),
        ({"deadline": 2000, "step": 0.001}, "limit is 1,000,000"),
        ({"step": 0}, "positive"),
        ({"bound": 0}, "positive"),
        ({"lapse": 1}, "below 1"),
        ({"start": -1}, "between -1 and 1"),
        ({"mu1": float("nan")}, "finite"),
        ({"mu1": 10**400}, "finite"),
        ({"mu1": True}, "finite"),
        ({"sigma1": "2"}, "without quotes"),
        ({"mu1": {}}, "coefficients"),
        ({"mu1": "~ " + "x + " * 9000}, "longer than"),
        ({"mu0": "~ 1"}, "Set exposure"),
        ({"ndt_range": 0.1}, "needs an ndt"),
        ({"ndt": 0.1, "ndt_range": 0.3}, "twice"),
        ({"upper": "Yes", "lower": "yes"}, "both"),
        ({"time_unit": "days"}, "'ms'"),
        ({"initial": {"bond": 1}}, "Did you mean 'bound'"),
        ({"initial": {"ndt": 0}}, "positive"),
        ({"where": "x = 1"}, "Compare with =="),
        ({"where": "(x > 1) & (y > 1)"}, "and, or, not"),
    ],
)
def test_invalid_models_name_the_cause(keywords, message):
    with pytest.raises(ModelError, match=message):
        Model(**keywords)


def test_values_on_the_edge_are_valid():
    assert Model(window=0.3, step=0.1, ndt=0, lapse=0, collapse=-1).limit == 0.3


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_model_file(tmp_path, encoding, newline):
    (tmp_path / "m.toml").write_text(FILE, encoding=encoding, newline=newline)
    assert read_model(tmp_path / "m.toml") == Model(
        **{"choice": "réponse", "upper": "install", "window": 15, "exposure": 30, "step": 0.25},
        **{"mu1": "~ volume + wifi", "sigma1": 2},
        mu0={"Intercept": -0.0758, "group[T.b]": 0.118},
        initial={"gamma0": -0.2, "mu1.volume": 0.3},
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILE.encode("utf-16"), "UTF-8"),
        (FILE.encode("cp1252"), "UTF-8"),
        (b"[process]\nstep = 0,25", "line 2"),
        (b"[data]\nstep = 0.25", r"belongs under \[process\]"),
        (b"step = 0.25", r"belongs under \[process\]"),
        (b"[parameter]\nmu1 = 1", "Did you mean 'parameters'"),
    ],
)
def test_bad_model_files_are_named(tmp_path, content, message):
    (tmp_path / "m.toml").write_bytes(content)
    with pytest.raises(ModelError, match=rf"m\.toml: .*{message}"):
        read_model(tmp_path / "m.toml")


def test_built_in_names():
    assert read_model("paper-heterogeneous").free == ()
    assert read_model("two-stage").free == ("mu1", "gamma1", "bound", "mu0", "gamma0")
    with pytest.raises(ModelError, match="Did you mean 'two-stage'"):
        read_model("two_stage")
    with pytest.raises(ModelError, match="No such file"):
        read_model("absent.toml")


def test_heavy_libraries_are_imported_only_when_needed():
    script = """
import sys
from ddm_engine.data_schema.spec.model import Model
model = Model(mu1="~ x", where="x > 0")
assert not {"numpy", "pyarrow"} & set(sys.modules)
import numpy as np
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.io.sources import open_source
source = open_source({"click": np.arange(3) % 2, "response_time": np.ones(3), "x": np.arange(3)})
assert len(next(Encoder.learn(source, model).read(source)).choice) == 2
assert not {"pandas", "formulaic", "duckdb", "pyarrow.dataset"} & set(sys.modules)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
