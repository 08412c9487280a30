"""What the layout promises. `make lint` holds the layers themselves."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import naive

from ddm_engine.kernels.exact import dual
from ddm_engine.kernels.process import SOLVED, Process

ROOT = naive.TESTS.parent
FOLDERS = ("cli", "data_schema", "engine", "kernels")
TRY_START_SD = """
import ddm_engine as ddm, json, numpy as np
for step in (None, 0.05):
    truth = ddm.Model(mu1=0.5, bound=1, start_sd=0.3, step=step)
    data = ddm.simulate(None, truth, rows=20_000, seed=1)
    fit = ddm.fit(data, ddm.Model(start_sd="~ 1", step=step))
    z = (fit.params - [0.5, 1, 0.3]) / fit.bse
    print(json.dumps([fit.record.check["agrees"], abs(z).max(), fit.bse["start_sd"]]))
"""


def test_the_wheel_holds_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    inits = (path for folder in FOLDERS for path in (ROOT / folder).rglob("__init__.py"))
    found = {".".join(["ddm_engine", *path.parent.relative_to(ROOT).parts]) for path in inits}
    assert set(listed) == {"ddm_engine", *found}


def test_the_solver_has_a_lane_for_each_column_that_it_differentiates():
    assert Process._fields[:SOLVED] == ("drift", "gamma", "bound", "collapse", "start", "start_sd")
    assert SOLVED < dual.WIDTH


def test_the_documented_way_to_add_a_parameter_changes_paths_and_likelihood_alike(tmp_path):
    shutil.copytree(ROOT / "src" / "ddm_engine", package := tmp_path / "ddm_engine")
    page = (ROOT / "docs" / "development.md").read_text()
    edits = re.findall(r"^@@ (\S+)\n (.+\n)((?:\+.+\n)+)", page, re.MULTILINE)
    assert {str(Path(name).parent) for name, *_ in edits} == {
        "data_schema/spec",
        "engine/families/diffusion",
    }
    for name, before, added in edits:
        source = (package / name).read_text()
        assert source.count(before) == 1
        added = re.sub(r"^\+", "", added, flags=re.MULTILINE)
        (package / name).write_text(source.replace(before, before + added))
    lines = subprocess.check_output([sys.executable, "-c", TRY_START_SD], cwd=tmp_path).splitlines()
    for agrees, z, error in map(json.loads, lines):
        assert agrees
        assert z < 4
        assert error < 0.01
    assert len(lines) == 2
