"""What can be known of the CUDA kernels without a GPU."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from naive import ENVIRONMENT, TESTS

import ddm_engine as ddm
from ddm_engine.engine.runtime import device


def test_kernels_match_the_cpu_under_the_simulator():
    arguments = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        TESTS / "test_gpu.py",
    ]
    environment = ENVIRONMENT | {"NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    assert "10 passed" in run.stdout


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="the cuda extra is not installed")
def test_kernels_compile_for_sm_90_without_spills_or_float64_paths():
    report = json.loads(
        subprocess.check_output([sys.executable, TESTS / "cuda_compile.py"], env=ENVIRONMENT)
    )
    assert len(report) == 18
    for name, kernel in report.items():
        assert kernel["spill_reports"] > 0, name
        assert kernel["spilled"] == 0, name
        if name.startswith(("histogram", "sample")):
            assert (kernel["float64"], kernel["calls"]) == (0, 0), name


def test_cuda_without_a_gpu_is_an_error_that_says_what_is_missing():
    if device.choose_device("auto").name == "cuda":
        pytest.skip("there is a GPU")
    with pytest.raises(ddm.DeviceError, match=r"NVIDIA GPU|numba-cuda"):
        ddm.fit(device="cuda")


def test_a_full_gpu_is_one_clear_error():
    with pytest.raises(ddm.DeviceError, match="out of memory"), device._gpu():
        raise RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: the call was unable to allocate memory")
