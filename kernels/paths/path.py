"""The path rule: Eq. 7 and 8, written once for the CPU and for CUDA.

A path is a chain of blocks, each fed by one Philox draw: four steps on the discrete clock, two on
the continuous one. Step 0 draws the start. `Kind` is a compile-time constant, so a model pays only
for what it uses. A user is one simulated process, with a random stream of its own.
"""

import math
from typing import Any, NamedTuple

from numpy import float32, int32, uint32

from ..jit import Number, path_code
from .random import Words, centred, log, normals, philox, uniform

RUNNING = -1
"""The `stop` of a path that has not ended."""
NEVER = float32(1e30)
"""The time of a path that is stopped before it ends."""
_BEGIN, _FINISH, _DELAY = 0xFFFFFFFF, 0xFFFFFFFE, 0xFFFFFFFD  # Blocks that feed no step.


class Kind(NamedTuple):
    continuous: bool
    varied: bool
    """The drift or the start has a spread of its own, or the barriers move."""
    delayed: bool
    """There is a non-decision time."""
    gpu: bool


class Rule(NamedTuple):
    """One user's constants, as float32. Times are in ticks: steps, or the histogram's bins."""

    decay: Any  # Z' = decay Z + push + noise N(0, 1)
    push: Any
    noise: Any
    bound: Any
    mean: Any  # The start is N(mean, sd^2), plus a uniform of this width.
    sd: Any
    width: Any
    push_sd: Any
    fall: Any  # After j steps the barrier is bound exp(-fall j) / (1 + taper j).
    taper: Any
    rate: Any  # The crossing rate's terms; see `_crossed`.
    bend_push: Any
    bend_bound: Any
    ticks: Any  # Ticks in a step.
    ndt: Any
    ndt_range: Any
    dither: Any
    cap: Any  # The last step that is taken.


@path_code
def load(rules: Any, user: Number) -> Rule:
    r = rules[user]
    return Rule(
        r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8],
        r[9], r[10], r[11], r[12], r[13], r[14], r[15], r[16], r[17],
    )  # fmt: skip


@path_code
def _barrier(rule: Rule, step: Number, kind: Kind) -> Number:
    if not kind.varied:
        return rule.bound
    j = float32(step)
    taper = max(float32(1) + rule.taper * j, float32(1e-6))
    return rule.bound * float32(math.exp(min(-rule.fall * j, float32(14)))) / taper


@path_code
def begin(rule: Rule, seed: Number, user: Number, path: Number, kind: Kind) -> Any:
    """The centre of a path's start, and its push."""
    if not kind.varied:
        return rule.mean, rule.push
    a, b, c, _ = philox(seed, user, path, uint32(_BEGIN))
    normal = normals(a, b, kind.gpu)[0]
    return rule.mean + rule.width * centred(c), rule.push + rule.push_sd * normal


@path_code
def _crossed(
    rule: Rule, z: Number, moved: Number, push: Number, step: Number, word: Number, kind: Kind
) -> Number:
    """Whether a continuous path touched the nearer barrier between two steps.

    At distances x and y from it, the chance is exp(-x y (rate + bend Mills(x + y))); see bridge.py.
    """
    side = float32(1) if z + moved > float32(0) else float32(-1)
    barrier = _barrier(rule, step, kind)
    x = _barrier(rule, int32(step - int32(1)), kind) - side * z
    y = barrier - side * moved
    u = (x + y) / rule.noise
    root = float32(math.sqrt(u * u + float32(2 * math.pi)))
    mills = float32(math.pi) / (float32(math.pi - 1) * u + root)
    rate = rule.rate + (rule.bend_push * side * push + rule.bend_bound * barrier) * mills
    return (y <= float32(0)) | (x * y * rate < -log(uniform(word), kind.gpu))


@path_code
def _step(
    rule: Rule, state: Any, push: Number, step: Number, normal: Number, word: Number, kind: Kind
) -> Any:
    """Eq. 8 at step 0 and Eq. 7 after it. A path that has ended stays as it is."""
    before, z, stop = state
    first = step == int32(0)
    moved = z + rule.sd * normal if first else rule.decay * z + push + rule.noise * normal
    if kind.continuous:
        beyond = abs(moved) >= rule.bound
        crossed = _crossed(rule, z, moved, push, step, word, kind)
        hit = (first & beyond) | ((step > int32(0)) & crossed)
    else:
        hit = (step > int32(0)) & (abs(moved) >= _barrier(rule, step, kind))
    running = stop == int32(RUNNING)
    late = step > int32(rule.cap)
    moving = running & (step <= int32(rule.cap))
    stop = step if running & (hit | late) else stop
    return z if moving else before, moved if moving else z, stop


@path_code
def advance(rule: Rule, z: Number, push: Number, block: Number, words: Words, kind: Kind) -> Any:
    """Run one block. Returns Z before and after the last step taken, and the step that ended it."""
    a, b, c, d = words
    state = (z, z, int32(RUNNING))
    step = int32(int32(block) * int32(2 if kind.continuous else 4))
    n0, n1 = normals(a, b, kind.gpu)
    state = _step(rule, state, push, step, n0, c, kind)
    state = _step(rule, state, push, int32(step | int32(1)), n1, d, kind)
    if not kind.continuous:
        n2, n3 = normals(c, d, kind.gpu)
        state = _step(rule, state, push, int32(step | int32(2)), n2, c, kind)
        state = _step(rule, state, push, int32(step | int32(3)), n3, d, kind)
    return state


@path_code
def _fraction(x: Number, y: Number, normal: Number, chance: Number) -> Number:
    """How far into its step a unit Brownian bridge from x to -y first meets zero.

    That time is W / (1 + W), with W inverse Gaussian of mean x / y and shape x^2. This is the draw
    of Michael, Schucany and Haas, arranged so that y = 0 is harmless.
    """
    q = normal * normal * float32(0.5)
    root = x * y + q + float32(math.sqrt(q * (q + float32(2) * x * y))) + float32(1e-18)
    small = x * x / (x * x + root)
    large = root / (root + y * y)
    return small if chance * (root + x * y) <= root else large


@path_code
def finish(rule: Rule, seed: Number, user: Number, path: Number, state: Any, kind: Kind) -> Any:
    """Whether an ended path took the upper choice, and its response time in ticks.

    The time is 0 for a continuous start beyond a barrier, and NEVER for one stopped by the cap.
    """
    before, z, stop = state
    upper = z > float32(0)
    time = float32(stop)
    if kind.continuous:
        upper = (z if stop == int32(0) else z + before) > float32(0)
        side = float32(1) if upper else float32(-1)
        scale = float32(math.sqrt(float32(0.5) * rule.rate))  # Makes the bridge a unit one.
        x = abs(_barrier(rule, int32(stop - int32(1)), kind) - side * before) * scale
        y = abs(_barrier(rule, stop, kind) - side * z) * scale
        a, b, c, _ = philox(seed, user, path, uint32(_FINISH))
        part = max(_fraction(x, y, normals(a, b, kind.gpu)[0], uniform(c)), float32(1e-20))
        time = (float32(int32(stop - int32(1))) + part) * rule.ticks
    if kind.delayed:
        a, b, c, _ = philox(seed, user, path, uint32(_DELAY))
        delay = rule.ndt + rule.ndt_range * centred(a)
        if not kind.continuous:
            whole = float32(int32(delay + rule.dither * centred(b) + uniform(c)))
            delay = max(whole, float32(0))
        time += delay
    time = float32(0) if stop == int32(0) else time
    return upper, NEVER if stop > int32(rule.cap) else time


@path_code
def cell(upper: Number, time: Number, bins: Number) -> Number:
    """The place in a flat histogram of shape (2, bins + 2): time 0, bins 1 to `bins`, later."""
    clipped = min(time, float32(int32(bins + int32(1))))
    index = int32(clipped)
    index = int32(index + int32(1)) if float32(index) < clipped else index
    return int32(index + bins + int32(2)) if upper else index
