"""What can be known of the CUDA kernels without a GPU."""

import json
import subprocess
import sys
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest
from naive import ENVIRONMENT, TESTS


def test_kernels_match_the_cpu_under_the_simulator(tmp_path):
    options = ["-q", "-p", "no:cacheprovider", f"--junitxml={tmp_path / 'results.xml'}"]
    arguments = [sys.executable, "-m", "pytest", *options, TESTS / "test_gpu.py"]
    environment = ENVIRONMENT | {"NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    results = ElementTree.parse(tmp_path / "results.xml")
    skipped = [each.get("message") for each in results.iter("skipped")]
    assert set(skipped) == {"too large for the simulator"}
    assert len(skipped) < len(list(results.iter("testcase")))


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is not installed")
def test_kernels_compile_for_sm_90_without_spills_or_float64_paths():
    report = json.loads(
        subprocess.check_output([sys.executable, TESTS / "cuda_compile.py"], env=ENVIRONMENT)
    )
    assert len(report) == 19
    for name, kernel in report.items():
        assert kernel["spill_reports"] > 0, name
        assert kernel["spilled"] == 0, name
        if name.startswith(("histogram", "sample")):
            assert (kernel["float64"], kernel["calls"]) == (0, 0), name
