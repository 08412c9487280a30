"""GPU speed, beside a plain kernel and this host's CPU: part of `make gpu-check`."""

from typing import Any

import numpy as np
from harness import Targets, best_time, seconds
from numpy import float32

import ddm_engine as ddm
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.engine.api.example import TRUTH
from ddm_engine.engine.likelihood.specified import Specified
from ddm_engine.engine.runtime.gpu import Cuda
from ddm_engine.engine.runtime.options import DeviceOptions
from ddm_engine.kernels import cuda as kernels
from ddm_engine.kernels.paths.jobs import Paths

USERS, PATHS, BINS = 10_000, 5_000, 400
cuda = kernels.cuda


def plain_kernel() -> Any:
    """What one would write first: a thread for each path, xoroshiro, and global atomics."""
    from numba.cuda.random import xoroshiro128p_normal_float32 as normal

    def plain(rules: Any, states: Any, paths: int, counts: Any) -> None:
        i = cuda.grid(1)
        if i < len(states):
            rule, step = rules[i // paths], 0
            z = rule[4] + rule[5] * normal(states, i)
            while step <= BINS and (step == 0 or abs(z) < rule[3]):
                z, step = rule[0] * z + rule[1] + rule[2] * normal(states, i), step + 1
            cuda.atomic.add(counts, (i // paths, step + (BINS + 2) * (z > float32(0))), 1)

    return cuda.jit(fastmath=True)(plain)


def seconds_per_step(job: Paths, kernel: Any, launch: Any, *arguments: Any) -> float:
    """The kernel alone, with its inputs and output already on the GPU."""
    counts = cuda.to_device(np.zeros((len(job.users), 2 * (BINS + 2)), np.uint32))

    def run() -> None:
        kernel[launch](*arguments, counts)
        cuda.synchronize()

    run()
    steps = counts.copy_to_host().reshape(-1, BINS + 2).sum(0) @ np.arange(BINS + 2)
    return float(best_time(run, warm=False) / steps)


def paper_job(users: int, paths: int) -> Paths:
    source = open_source(ddm.example_campaign(users))
    specified = Specified.fixed(TRUTH, source)
    processes = specified.observation.family.processes(
        specified.values(next(specified.encoder.read(source)).design)
    )
    return specified.observation.family.paths(processes, 0.25, BINS * 0.25, 1, paths)


def kernels_alone(targets: Targets, job: Paths) -> None:
    from numba.cuda.random import create_xoroshiro128p_states

    users, paths = len(job.users), job.each
    rules, ids = cuda.to_device(job.rules), cuda.to_device(job.users)

    kernel = kernels.histogram_kernel(job.kind._replace(gpu=True))
    ours = seconds_per_step(
        job, kernel, ((users, 1), kernels.THREADS), rules, ids, job.seed, 0, paths
    )
    # A fifth of the paths: its generator's states are slow to set up, though that is not timed.
    states = create_xoroshiro128p_states(users * (paths // 5), seed=1)
    launch = (-(-len(states) // 256), 256)
    plain = seconds_per_step(job, plain_kernel(), launch, rules, states, paths // 5)
    targets.report("Path-steps per second", f"{1 / ours:.3g} (target 3e11)", 1 / ours >= 3e11)
    targets.report("The same, plain xoroshiro kernel", f"{1 / plain:.3g}")
    targets.report("Ours over plain", f"{plain / ours:.3g}x (target 2x)", plain / ours >= 2)


def whole_jobs(targets: Targets, job: Paths) -> None:
    data = ddm.example_campaign()
    jobs = {
        "10,000 x 5,000 histograms, with transfers": lambda d: (
            DeviceOptions(device=d).open_device().histograms(job, BINS)
        ),
        "19-parameter fit, simulated": lambda d: ddm.fit(
            data, "campaign", method="simulated", device=d
        ),
        "19-parameter fit, exact": lambda d: ddm.fit(data, "campaign", device=d),
    }
    for name, work in jobs.items():
        gpu, cpu = (best_time(lambda d=d, work=work: work(d), 2) for d in ("cuda", "cpu"))
        targets.report(name, f"GPU {seconds(gpu)}, CPU {seconds(cpu)}")


if __name__ == "__main__":
    Cuda(1).require()
    print(cuda.get_current_device().name)
    results = Targets()
    paper = paper_job(USERS, PATHS)
    kernels_alone(results, paper)
    whole_jobs(results, paper)
    results.finish()
