"""The options of a fit."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from ...data_schema.errors import ModelError
from ...data_schema.spec.model import Model
from ..runtime.checkpoint import checked
from ..runtime.options import Settings, require_one_of, require_whole
from . import moments
from .optimize import OPTIMIZERS

if TYPE_CHECKING:
    from ..runtime.dask import Cluster

ERRORS = ("auto", "hessian", "sandwich", "cluster", "bootstrap")
MEMORY = 512
"""Megabytes of rows that each process keeps in memory by default."""


@dataclass(frozen=True, kw_only=True)
class FitSettings(Settings):
    """docs/python.md describes each option."""

    optimizer: str = "bfgs"
    se: str = "auto"
    bootstrap: int | None = None
    sample: int | None = None
    upper_share: float | None = None
    check: bool = True
    memory: float = MEMORY
    checkpoint: str | os.PathLike[str] | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("optimizer", self.optimizer, OPTIMIZERS)
        require_one_of("se", self.se, ERRORS)
        require_whole("bootstrap", self.bootstrap, 2, 100_000)
        require_whole("sample", self.sample, 2, 100_000_000)
        if self.upper_share is not None and not (self.sample and 0 < self.upper_share < 1):
            raise ModelError("upper_share must be between 0 and 1, and needs a sample size.")
        if self.bootstrap and self.se not in ("auto", "bootstrap"):
            raise ModelError(f"Ask for a bootstrap or for {self.se} standard errors, not both.")
        if not (isinstance(self.memory, Real) and float(self.memory) > 0):
            raise ModelError("memory must be a positive number of megabytes.")

    def _methods(self) -> tuple[str, ...]:
        return (*super()._methods(), "lemma1")

    @property
    def budget(self) -> float:
        """`memory`, in bytes."""
        return self.memory * 1e6

    @property
    def portable(self) -> FitSettings:
        """Without the options that say where the work is done and saved."""
        return replace(self, threads=None, checkpoint=None, scheduler=None)

    def weighted(self, model: Model) -> bool:
        return bool(model.weight or self.upper_share)

    def error_kind(self, model: Model) -> str:
        kind = "bootstrap" if self.bootstrap else self.se
        robust = self.weighted(model) or self.method == "lemma1"
        if kind == "auto":
            return "cluster" if model.cluster else "sandwich" if robust else "hessian"
        if kind == "cluster" and not model.cluster:
            raise ModelError("Clustered standard errors need a cluster column in the model.")
        if (kind == "hessian" and robust) or (kind == "bootstrap" and self.method == "lemma1"):
            raise ModelError(f"{kind} standard errors are not valid here. Use the sandwich kind.")
        return kind

    def admit(self, model: Model) -> None:
        """Refuse, before any data is read, what cannot be done."""
        if not model.free:
            raise ModelError(
                'The model has nothing to estimate. Give a parameter a formula, such as "~ 1".'
            )
        if self.method == "lemma1":
            moments.require_simple(model)
        self.error_kind(model)
        if self.checkpoint is not None:
            checked(self.checkpoint)

    def open_cluster(self) -> AbstractContextManager[Cluster | None]:
        if self.scheduler is None:
            return nullcontext()
        from ..runtime.dask import connected

        return connected(self.scheduler, self.device)
