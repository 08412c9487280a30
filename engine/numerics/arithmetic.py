"""The conditions under which all arithmetic runs."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ...data_schema.errors import ModelError

TOO_LARGE = 1e12
"""No parameter of a sensible model comes near this, and below it no square or sum overflows."""


class InfeasibleError(ArithmeticError):
    """The parameters define no process that can be computed. The message says why."""


class _OneBlasThread:
    """Holds BLAS to one thread while any of our computations runs.

    BLAS's own threads would fight ours, and change the last bits of a sum. The limit is one for
    the whole process, so the first thread to enter sets it, and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._entered = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entered:
                self._limit = _libraries().limit(limits=1, user_api="blas")
                _give_up_control()
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                self._limit.restore_original_limits()
                _give_up_control()


def _give_up_control() -> None:
    """Once a thread has set a limit, threadpoolctl ignores all others until it leaves a context."""
    with _libraries().limit():
        pass


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_limits: dict[int, _OneBlasThread] = {}
"""By process, since a forked child could inherit a lock that another thread held."""


@contextmanager
def arithmetic() -> Iterator[None]:
    """Infinities are part of the arithmetic here, so NumPy does not warn of them."""
    with np.errstate(all="ignore"), _limits.setdefault(os.getpid(), _OneBlasThread()):
        yield


@contextmanager
def computing() -> Iterator[None]:
    """`arithmetic` for a whole job, in which an infeasible model is the user's to mend."""
    try:
        with arithmetic():
            yield
    except InfeasibleError as error:
        raise ModelError(f"The model cannot be computed at these values: {error}.") from None
