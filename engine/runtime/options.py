"""The options that all computations share, and the conditions under which they run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from ...data_schema.errors import ModelError
from ..likelihood.histograms import MAX_PATHS
from ..likelihood.simulated import USERS
from ..model.parameters import InfeasibleError
from .device import Cpu, choose_device

MAX_USERS = 1_000_000


def require_one_of(name: str, value: object, options: tuple[str, ...]) -> None:
    if value not in options:
        raise ModelError(f"{name} must be one of {', '.join(options)}, not {value!r}.")


def require_whole(name: str, value: Any, low: int, high: int) -> None:
    if value is not None and not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ModelError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How likelihoods and predictions are computed. docs/python.md describes each option."""

    method: str = "exact"
    device: str = "auto"
    threads: int | None = None
    users: int | str | None = None
    paths: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_one_of("method", self.method, self._methods())
        require_whole("seed", self.seed, 0, 2**63 - 1)
        require_whole("paths", self.paths, 1, MAX_PATHS)
        require_whole('users, unless it is "all",', self.representatives, 30, MAX_USERS)
        if self.method != "simulated" and (self.users or self.paths):
            raise ModelError('users and paths are options of the method "simulated".')

    def _methods(self) -> tuple[str, ...]:
        return ("exact", "simulated")

    @property
    def representatives(self) -> Any:
        """How many users are simulated. None: every row."""
        return None if self.users == "all" else USERS if self.users is None else self.users

    def open_device(self) -> Cpu:
        return choose_device(self.device, self.threads)


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def computing() -> Iterator[None]:
    """Infinities are part of the arithmetic here, and BLAS's own threads would fight ours."""
    try:
        with np.errstate(all="ignore"), _libraries().limit(limits=1, user_api="blas"):
            yield
    except InfeasibleError as error:
        raise ModelError(f"The model cannot be computed at these values: {error}.") from None
