import numba
import numpy as np
import pytest
from scipy import stats

from ddm_engine.kernels.paths.random import normals, philox

# Random123's known answers for Philox4x32-10: counter, key, output.
VECTORS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


@numba.njit
def compiled_philox(seed, user, path, block):
    return philox(seed, user, path, block)


@numba.njit
def pairs(first, second):
    out = np.empty((2, len(first)))
    for i in range(len(first)):
        out[0, i], out[1, i] = normals(first[i], second[i], False)
    return out


@numba.njit
def words(n):
    out = np.empty((2, n), np.uint32)
    for i in range(n):
        out[0, i], out[1, i], _, _ = philox(np.uint64(5), np.uint64(0), np.uint32(i), np.uint32(0))
    return out


@pytest.mark.parametrize("function", [philox, compiled_philox])
@pytest.mark.parametrize("vector", VECTORS)
def test_philox_matches_its_published_vectors(function, vector):
    c0, c1, c2, c3, k0, k1, *expected = (int(word, 16) for word in vector.split())
    seed, user = np.uint64(k1 << 32 | k0), np.uint64(c3 << 32 | c2)
    assert list(function(seed, user, np.uint32(c1), np.uint32(c0))) == expected


def test_polynomial_normals_are_box_muller_out_to_the_last_word():
    first = np.unique(np.geomspace(1, 2**32 - 2**20, 5000).astype(np.uint32) - 1)
    second = np.random.default_rng(0).integers(2**32, size=len(first), dtype=np.uint32)
    radius = np.sqrt(-2 * np.log((first + 0.5) / 2**32))
    angle = 2 * np.pi * ((second + 0.5) / 2**32 - 0.5)
    assert radius.max() > 6.7
    assert pairs(first, second) == pytest.approx(radius * [np.cos(angle), np.sin(angle)], abs=1e-5)


def test_normals_are_right_in_the_tails():
    z = pairs(*words(10_000_000))
    tail = np.array([1, 2, 3, 3.5, 4, 4.5])
    edges = np.concatenate([[-np.inf], -tail[::-1], [0], tail, [np.inf]])
    expected = np.diff(stats.norm.cdf(edges)) * z.size
    assert stats.chisquare(np.histogram(z, edges)[0], expected).pvalue > 0.001
    assert abs(np.corrcoef(z)[0, 1]) < 4 / np.sqrt(z.shape[1])
