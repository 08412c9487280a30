"""The public names, as `help`, an editor and a typing slip meet them."""

import doctest
import inspect
import re
from dataclasses import replace
from functools import partial

import naive
import numpy as np
import pytest

import ddm_engine as ddm

ROWS = {"click": [1, 0, 1, 1, 0, 1], "response_time": [0.5, 0.9, 0.7, 1.4, 0.6, 0.8]}
FIXED = ddm.Model(mu1=1, bound=1)
FUNCTIONS = [x for x in map(partial(getattr, ddm), ddm.__all__) if inspect.isfunction(x)]


@pytest.fixture(scope="module")
def assumed():
    """The names that the package's docstring sets up for all other examples."""
    names = {}
    exec(doctest.script_from_examples(ddm.__doc__), names)
    return names


def test_a_star_import_brings_the_api_and_nothing_else():
    exec("from ddm_engine import *", names := {})
    assert {"fit", "likelihood", "Model", "DDMError"} <= names.keys()
    assert all(names[name].__module__.startswith("ddm_engine.") for name in ddm.__all__)
    assert names.keys() == {"__builtins__", *ddm.__all__}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_shows_and_describes_each_parameter(function):
    parameters = inspect.signature(function).parameters
    described = inspect.getdoc(function).partition("Parameters\n---")[2].partition("Examples\n---")
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    assert set(re.findall(r"(?:^|(?<=, ))(\w+)(?=,|$)", described[0], re.MULTILINE)) >= set(
        parameters
    )
    assert ">>>" in function.__doc__


@pytest.mark.parametrize("name", ddm.__all__)
def test_the_examples_in_docstrings_run(name, assumed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(ddm, name)
    members = [x for key, x in inspect.getmembers(public, inspect.isfunction) if key[0] != "_"]
    for each in (public, *members):
        test = doctest.DocTestParser().get_doctest(
            inspect.getdoc(each) or "", dict(assumed), name, None, 0
        )
        assert doctest.DocTestRunner().run(test).failed == 0


def test_a_model_shows_its_keywords():
    assert {"choice", "deadline", "mu1", "initial"} <= inspect.signature(
        ddm.Model
    ).parameters.keys()


@pytest.mark.parametrize(
    "function", [x for x in FUNCTIONS if "threads" in inspect.signature(x).parameters]
)
def test_a_misspelt_option_is_our_own_error_with_a_suggestion(function):
    with pytest.raises(ddm.ModelError, match="Did you mean 'threads'"):
        function(treads=1)


def test_an_option_given_as_none_keeps_its_default():
    nothing = dict.fromkeys(list(inspect.signature(ddm.fit).parameters)[2:])
    assert ddm.fit(ROWS, "simple", **nothing).params.equals(ddm.fit(ROWS, "simple").params)


@pytest.mark.parametrize("option", list(inspect.signature(ddm.fit).parameters)[2:])
@pytest.mark.parametrize("junk", [object(), [1.5], -1.5])
def test_an_option_of_the_wrong_kind_is_refused_by_name(option, junk):
    with pytest.raises(ddm.DDMError, match=f"{option}|Dask"):
        ddm.fit(ROWS, "simple", **{option: junk})


def test_log_density_takes_each_usual_coding_and_no_other():
    upper, lower = np.log(naive.wiener_density(np.array([1, 0]), 0.8, 1.0, 1.0))
    for choice in ([1, 0], [1, -1], [True, False], [1.0, 0.0]):
        assert ddm.log_density(choice, 0.8, 1, 1) == pytest.approx([upper, lower])
    found = ddm.log_density([1, np.nan, None, 0, 0], [0.8, 0.0, 0.8, np.nan, -1], 1, 1)
    assert found == pytest.approx([upper, np.nan, np.nan, np.nan, -np.inf], nan_ok=True)
    for choice in ([1, 2], [-1, 0, 1], [0.5], ["left", "right"]):
        with pytest.raises(ddm.DataError):
            ddm.log_density(choice, 0.8, 1, 1)


@pytest.mark.parametrize(
    "function", [ddm.log_likelihood, ddm.predict, ddm.likelihood, ddm.evaluate, ddm.report]
)
def test_milliseconds_are_refused_wherever_times_are_read(function):
    fit = ddm.fit(ROWS, "simple")
    slipped = ROWS | {"response_time": np.multiply(ROWS["response_time"], 1000)}
    for model in (fit, "simple" if function is ddm.likelihood else FIXED):
        with pytest.raises(ddm.DataError, match="milliseconds"):
            function(slipped, model)


def test_a_fit_of_slow_decisions_takes_such_times_as_seconds():
    """Version 0.1.0 fitted these without a time_unit, and its files must go on predicting."""
    slow = ROWS | {"response_time": np.multiply(ROWS["response_time"], 1000)}
    stated = ddm.fit(slow, ddm.Model(time_unit="s"))
    unstated = ddm.Fit(replace(stated.record, model=ddm.Model()))
    assert ddm.log_likelihood(slow, unstated).sum() == pytest.approx(stated.llf)


def test_a_positive_parameter_has_no_test_against_zero():
    fit = ddm.fit(ROWS, "simple")
    with pytest.raises(ddm.ModelError, match="always positive"):
        fit.wald_test("bound")
    assert fit.wald_test({"bound": fit.params["bound"]}).pvalue == 1


def test_one_idle_person_is_not_taken_for_milliseconds():
    assert (
        ddm.log_likelihood({"click": [1], "response_time": [400]}, ddm.fit(ROWS, "simple")) < -100
    )
