"""The command line, as a script or a person meets it."""

import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from naive import COMMAND, ENVIRONMENT, command

import ddm_engine as ddm


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli")
    assert (
        command("simulate", "--rows", 5000, "--seed", 1, "--out", path / "ads.parquet").returncode
        == 0
    )
    assert command("fit", "ads.parquet", "--out", "fit.json", cwd=path).returncode == 0
    return path


def test_fit_with_no_data_fits_the_example_and_says_that_it_is_simulated():
    run = command("fit", "--device", "cpu")
    assert run.returncode == 0
    for words in ("simulated, not real", "194,510", "mu0.wifi", "std. err.", "paths agree"):
        assert words in run.stdout


def test_json_is_the_fit_file_and_nothing_else(folder):
    run = command("fit", "ads.parquet", "--json", "--out", "again.json", cwd=folder)
    printed = json.loads(run.stdout)
    assert printed == json.loads((folder / "again.json").read_text())
    assert (printed["format"], printed["converged"], printed["method"], printed["n"]) == (
        2,
        True,
        "exact",
        5000,
    )
    assert printed["estimates"]["bound"]["value"] == pytest.approx(
        ddm.fit(folder / "ads.parquet").params["bound"]
    )


def test_simulate_reports_a_fresh_seed_that_repeats_it(tmp_path):
    seed = json.loads(
        command("simulate", "--rows", 50, "--out", tmp_path / "a.csv", "--json").stdout
    )["seed"]
    command("simulate", "--rows", 50, "--out", tmp_path / "b.csv", "--seed", seed, "--threads", 1)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_predict_keeps_the_order_and_gives_nulls_for_rows_left_out(folder):
    data = pd.read_parquet(folder / "ads.parquet")[:4].rename(
        columns={"click": "tap", "response_time": "ms"}
    )
    data["ms"] = [3000, -5, None, 4250]
    data["tap"] = ["yes", "no", None, "no"]
    data.to_csv(folder / "new.csv", index=False)
    columns = ("--choice", "tap", "--time", "ms", "--time-unit", "ms", "--upper", "yes")
    run = command(
        "predict", "new.csv", "--model", "fit.json", "--out", "p.csv", *columns, cwd=folder
    )
    assert run.returncode == 0, run.stderr
    found = pd.read_csv(folder / "p.csv", skip_blank_lines=False)
    assert list(found.columns) == [
        "p_upper",
        "mean_time_upper",
        "mean_time_lower",
        "log_likelihood",
    ]
    assert found.p_upper.isna().tolist() == [False, True, False, False]
    expected = ddm.log_likelihood(
        {"click": [1, 0], "response_time": [3, 4.25]}, folder / "fit.json"
    )
    assert found.log_likelihood.dropna().to_numpy() == pytest.approx(expected)


def test_init_writes_a_model_that_runs_and_never_overwrites_one(folder):
    assert command("init", "ads.parquet", "--out", "model.toml", cwd=folder).returncode == 0
    assert command("fit", "ads.parquet", "--model", "model.toml", cwd=folder).returncode == 0
    assert command("init", "ads.parquet", "--out", "model.toml", cwd=folder).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("fit missing.parquet", 1, "missing.parquet"),
        ("fit ads.parquet --choice clik", 1, "Did you mean 'click'"),
        ("fit ads.parquet --model two-stag", 1, "two-stage"),
        ("fit ads.parquet --out nowhere/fit.json", 1, "does not exist"),
        ("fit ads.parquet --model fit.json --out fit.json", 1, "one of the inputs"),
        ("predict ads.parquet --model fit.json --out ads.parquet", 1, "one of the inputs"),
        ("simulate --model leaky --out s.csv", 1, "Fit the model first"),
        ("fit cut.parquet", 1, "cut.parquet"),
        ("fit --method simulated --paths 99999999999", 1, "paths must be"),
        ("fit --optimizer newton", 2, "newton"),
        ("fit --users some", 2, "whole number"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(folder, arguments, status, words):
    (folder / "cut.parquet").write_bytes((folder / "ads.parquet").read_bytes()[:5000])
    run = command(*arguments.split(), cwd=folder)
    assert (run.returncode, run.stdout) == (status, "")
    assert words in run.stderr
    assert "Traceback" not in run.stderr


def test_a_fit_that_does_not_converge_is_still_written_and_marked(folder):
    (folder / "coarse.toml").write_text("[process]\nstep = 100\n")
    assert (
        command(
            "fit", "ads.parquet", "-m", "coarse.toml", "-o", "coarse.json", cwd=folder
        ).returncode
        == 3
    )
    assert not ddm.load(folder / "coarse.json").converged


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_an_interruption_leaves_no_half_written_file(tmp_path, stop):
    arguments = [*COMMAND, "simulate", "--rows", "2000000000", "--out", "big.parquet"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not any(p.suffix and _size(p) for p in tmp_path.iterdir()):
            time.sleep(0.05)
        process.send_signal(getattr(signal, stop))
        assert process.wait(60) == 130
    assert list(tmp_path.iterdir()) == []


def _size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
def test_a_write_that_runs_out_of_room_is_one_line_and_keeps_the_old_file(folder, tmp_path):
    import resource

    (tmp_path / "out.csv").write_text("old")
    run = command(
        "simulate", "--rows", 200_000, "--out", tmp_path / "out.csv",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22)),
    )  # fmt: skip
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith("Error: Cannot write")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_kernels_run_where_no_folder_can_hold_their_cache():
    code = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = []\n"
        "import ddm_engine as ddm; print(ddm.log_density(1, 1.0, 0.0, 1.0))"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True, check=True
    )
    assert float(run.stdout) == pytest.approx(float(ddm.log_density(1, 1.0, 0.0, 1.0)))
    assert "Compiling" in run.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, ddm_engine.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], env=ENVIRONMENT, text=True
    ).split()
    assert not {"numpy", "numba", "pyarrow", "scipy", "pandas"} & set(loaded)
