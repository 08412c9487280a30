"""One observed choice and time for each user, as the model says that it is seen."""

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import UNDECIDED
from ...kernels.paths.jobs import MAX_STEPS, make_paths
from ...kernels.paths.random import philox
from ..model.parameters import Users
from ..model.predictors import Observation
from ..numerics.autodiff import Floats
from ..runtime.device import Cpu
from .nondecision import harden

_MAX_ATTEMPTS = 20_000
_LAPSE_BLOCK = 0xFFFFFFF0  # Of the random stream: one that no path reads.
_SHARED = 1 << 63  # The stream of users who are all alike, in which a row is a path.


def _attempt(
    processes: Floats,
    ids: np.ndarray,
    first: int,
    count: int,
    observation: Observation,
    seed: int,
    device: Cpu,
) -> tuple[np.ndarray, Floats]:
    """Sides, and times in ticks, of shape (users, count)."""
    tick = observation.clock.step or 1.0
    job = make_paths(processes, observation.clock, tick, observation.limit or np.inf, seed, count)
    if job.length > MAX_STEPS / 20 and not observation.limit:
        raise _endless()
    rules = job.rules if len(job.rules) == len(ids) else job.rules.repeat(len(ids), 0)
    side, ticks, _ = device.samples(
        job._replace(rules=rules, users=ids.astype(np.uint64), first=first)
    )
    return side.astype(np.int8), ticks.astype(float) * tick


def _endless() -> ModelError:
    return ModelError(
        f"Paths of this model can run for more than {MAX_STEPS:,} steps. Give it a deadline."
    )


def draw(
    users: Users, observation: Observation, seed: int, first_row: int, device: Cpu
) -> tuple[np.ndarray, Floats]:
    """Each row's side and time. They depend only on the seed, its number and its parameters."""
    alike = all(len(x) == 1 for x in users.predictors.values())
    processes = users.process().array(1 if alike else users.n)
    rows, limit = (
        np.arange(first_row, first_row + users.n),
        (observation.limit or 1e20) * (1 + 1e-9),
    )
    job: tuple[Floats, np.ndarray, int, int]
    if alike and rows[-1] < 1 << 31:
        job = (processes, np.array([_SHARED], np.uint64), first_row, users.n)
    else:
        job = (processes, rows, 0, 1)
    side, time = (
        x.ravel() for x in _attempt(job[0], job[1], job[2], job[3], observation, seed, device)
    )

    def unseen(times: Floats) -> np.ndarray:
        return np.asarray(
            ((times > limit) & bool(observation.window)) | ((times == 0) & users.uses("ndt"))
        )

    todo, first = np.flatnonzero(unseen(time)), 1
    while len(todo):
        if first > _MAX_ATTEMPTS:
            raise ModelError(
                "Almost no path of this model starts between the barriers and ends in time."
            )
        count = min(first, 4_000_000 // len(todo) + 1)
        sides, times = _attempt(
            processes if alike else processes[todo],
            rows[todo],
            first,
            count,
            observation,
            seed,
            device,
        )
        kept = np.arange(len(todo)), unseen(times).argmin(1)
        side[todo], time[todo] = sides[kept], times[kept]
        todo, first = todo[unseen(times[kept])], first + count
    if observation.onset and not users.uses("ndt_range"):  # A range blurs far more by itself.
        ndt = users.natural("ndt").value
        time = ndt + harden(time - ndt, observation.onset)
    if (late := time > limit).any():
        if not observation.deadline:
            raise _endless()
        side[late], time[late] = UNDECIDED, np.nan
    if users.uses("lapse"):
        _add_lapses(users, observation, seed, rows, side, time)
    return side, time


def _add_lapses(
    users: Users,
    observation: Observation,
    seed: int,
    rows: np.ndarray,
    side: np.ndarray,
    time: Floats,
) -> None:
    words = philox(np.uint64(seed), rows.astype(np.uint64), 0, _LAPSE_BLOCK)
    chance, coin, place = ((word + 0.5) / 2.0**32 for word in words[:3])
    lapsed, step = chance < users.natural("lapse").value, observation.clock.step
    times = place[lapsed] * (observation.span or 0.0)
    side[lapsed], time[lapsed] = coin[lapsed] < 0.5, np.ceil(times / step) * step if step else times
