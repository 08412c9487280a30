"""The random stream: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) and Box-Muller normals.

A draw is a pure function of (seed, user, path, block), so no result depends on who computes it.
Every literal is wrapped, because Numba would otherwise widen float32 and uint32.
"""

import math

import numpy as np
from numpy import float32, int32, uint32, uint64

from ..jit import Number, path_code

Words = tuple[Number, Number, Number, Number]

_LOG_3, _LOG_5, _LOG_7 = map(float32, (0.66666776, 0.3997754, 0.29872))
_SINE_1, _SINE_3, _SINE_5 = map(float32, (6.28318516, -41.341655, 81.601004))
_SINE_7, _SINE_9 = map(float32, (-76.549782, 39.536705))
"""Minimax coefficients of the odd powers. `benchmarks/constants.py` derives them."""


@path_code
def _halves(x: Number) -> tuple[Number, Number]:
    return uint32(x), uint32(x >> uint64(32))


@path_code
def philox(seed: Number, user: Number, path: Number, block: Number) -> Words:
    """Four random 32-bit words. The key is `seed`; the counter is (block, path, user)."""
    k0, k1 = _halves(seed)
    c2, c3 = _halves(user)
    c0, c1 = uint32(block), uint32(path)
    for _ in range(10):
        low0, high0 = _halves(uint64(0xD2511F53) * uint64(c0))
        low1, high1 = _halves(uint64(0xCD9E8D57) * uint64(c2))
        c0, c1, c2, c3 = uint32(high1 ^ c1 ^ k0), low1, uint32(high0 ^ c3 ^ k1), low0
        k0, k1 = uint32(uint64(k0) + uint64(0x9E3779B9)), uint32(uint64(k1) + uint64(0xBB67AE85))
    return c0, c1, c2, c3


@path_code
def uniform(word: Number) -> Number:
    """Uniform on (0, 1]. Small values are exact, which is what the tails of the normals need."""
    return float32(word) * float32(2.0**-32) + float32(2.0**-33)


@path_code
def centred(word: Number) -> Number:
    """Uniform on [-1/2, 1/2]."""
    return uniform(word) - float32(0.5)


@path_code
def log(x: Number, gpu: bool) -> Number:
    """A GPU has an instruction for this. A CPU vectorises a polynomial but not a library call."""
    if gpu:
        return float32(math.log(x))
    # x = m 2^e with m in [sqrt(1/2), sqrt(2)), and log m = 2 artanh((m - 1) / (m + 1)).
    bits = float32(x).view(np.int32)
    e = int32(int32(bits - int32(0x3F3504F3)) >> int32(23))
    m = int32(bits - int32(e << int32(23))).view(np.float32)
    s = (m - float32(1)) / (m + float32(1))
    q = s * s
    series = float32(2) + q * (_LOG_3 + q * (_LOG_5 + q * _LOG_7))
    return float32(e) * float32(math.log(2)) + s * series


@path_code
def _direction(word: Number, gpu: bool) -> tuple[Number, Number]:
    """Cosine and sine of an angle that is uniform on the circle."""
    turn = centred(word)
    if gpu:
        angle = turn * float32(2 * math.pi)
        return float32(math.cos(angle)), float32(math.sin(angle))
    folded = max(min(turn, float32(0.5) - turn), float32(-0.5) - turn)
    return _sine(float32(0.25) - abs(turn)), _sine(folded)


@path_code
def _sine(turn: Number) -> Number:
    """sin(2 pi turn) for |turn| <= 1/4."""
    q = turn * turn
    return turn * (_SINE_1 + q * (_SINE_3 + q * (_SINE_5 + q * (_SINE_7 + q * _SINE_9))))


@path_code
def normals(first: Number, second: Number, gpu: bool) -> tuple[Number, Number]:
    """Two independent standard normals, which reach 6.76 standard deviations."""
    radius = float32(math.sqrt(abs(float32(2) * log(uniform(first), gpu))))
    cosine, sine = _direction(second, gpu)
    return radius * cosine, radius * sine
