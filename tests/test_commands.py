"""Every command, with and without covariates, on less than one batch of rows and on more."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ddm_engine as ddm
from ddm_engine.cli.main import app
from ddm_engine.data_schema.io.sources import BATCH_ROWS


def run(arguments):
    result = CliRunner().invoke(app, [*arguments.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("rows", [4000, BATCH_ROWS + 4000])
@pytest.mark.parametrize("drift", ["~ 1", "~ volume"])
def test_every_command(rows, drift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ddm.example_campaign(rows).select(["volume", "ios"]).to_pandas().to_parquet("users.parquet")
    assert run(f"simulate --rows {rows} --seed 1 -o s.parquet")["rows"] == rows
    run("simulate users.parquet -m paper-homogeneous --seed 1 -o s.parquet")  # So that both fit.
    clicks = pd.read_parquet("s.parquet").click.mean()
    near_clicks = pytest.approx(clicks, abs=0.001 + 0.5 / np.sqrt(rows))
    assert 'choice = "click"' in CliRunner().invoke(app, ["init", "s.parquet"]).stdout
    process = "[data]\nwindow = 15\n[process]\nexposure = 30\nstep = 0.25\n"
    Path("m.toml").write_text(f'{process}[parameters]\nmu1 = "{drift}"\ngamma1 = "~ 1"\nsigma1 = 2')

    assert run("fit s.parquet -m m.toml -o f.json")["n"] == rows
    groups = run("fit s.parquet -m m.toml --by ios --no-check")["groups"]
    assert sum(group["fit"]["n"] for group in groups) == rows
    assert run("compare f.json f.json")["fits"]["f (1)"]["n"] == rows
    pd.read_parquet("s.parquet", columns=["volume"]).to_parquet("new.parquet")
    for data in ("s.parquet", "new.parquet"):
        assert run(f"predict {data} -m f.json -o p.parquet")["rows"] == rows
        assert pd.read_parquet("p.parquet").p_upper.mean() == near_clicks
        assert run(f"simulate {data} -m f.json --seed 2 -o again.parquet")["rows"] == rows
        assert pd.read_parquet("again.parquet").click.mean() == near_clicks
        answer = run(f"counterfactual {data} -m f.json --exposure 0,30")
        assert (answer["n"], answer["today"]["p_upper"]) == (rows, near_clicks)
    answer = run(
        "counterfactual s.parquet -m f.json --exposure 0 --by ios --install 0.5 --payout volume"
    )
    assert sum(segment["share"] for segment in answer["segments"]) == pytest.approx(1)
    assert run("plan s.parquet -m f.json --exposure 0,30 --lift 0.1")["arms"] == [0, 30]
    assert run("policy new.parquet -m f.json --exposure 0,30 -o p.parquet")["rows"] == rows
    assert run("evaluate s.parquet -m f.json --after 0")["rows"][0]["predicted"] == near_clicks
    assert run("report s.parquet -m f.json --exposure 0,30 -o r.html")["converged"]
    assert f"{rows:,} rows" in Path("r.html").read_text()


@pytest.mark.parametrize("command", ["predict -o p.csv", "counterfactual", "report -o r.html"])
def test_options_reach_the_python_function(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate --rows 300 --seed 1 -o s.parquet")
    name, seen = command.split()[0].replace("predict", "predict_batches"), {}

    def function(*_, **options):
        seen.update(options)
        raise ddm.DataError

    monkeypatch.setattr(ddm, name, function)
    monkeypatch.setattr("ddm_engine.engine.api.report.report", function)
    own = {"after": 3} if "predict" in command else {"medoids": 2, "alpha": 0.1}
    options = own | {"method": "simulated", "users": 40, "paths": 9, "seed": 0, "device": "cpu"}
    given = " ".join(f"--{key} {value}" for key, value in options.items())
    with pytest.raises(ddm.DataError):
        run(f"{command} s.parquet -m paper-homogeneous {given}")
    assert seen == options
