"""The options of a fit."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from ...data_schema.checks import require_one_of, require_whole
from ...data_schema.errors import ModelError
from ...data_schema.names import shown
from ...data_schema.spec.model import Model
from ..likelihood.options import MethodOptions
from ..runtime.checkpoint import checked
from ..runtime.dask import DaskCluster, connected
from .moments import require_simple
from .optimize import OPTIMIZERS

_ERRORS = ("auto", "hessian", "sandwich", "cluster", "bootstrap")
MEMORY = 512
"""Megabytes of rows that each process keeps in memory by default."""


@dataclass(frozen=True, kw_only=True)
class FitOptions(MethodOptions):
    """The options of a fit. Its `method` may also be "lemma1".

    Parameters
    ----------
    contaminants
        "auto" or "none", in place of the model's own.
    optimizer
        "bfgs" or "nelder-mead".
    se
        The kind of standard errors: "hessian", "sandwich", "cluster" or "bootstrap". "auto" takes
        the first of these that is valid for the model's weights and clusters.
    bootstrap
        How many bootstrap draws. This implies `se="bootstrap"`.
    sample
        Fit a random sample of this many rows.
    upper_share
        Oversample the upper choice to this share of the sample, and weight it back.
    check
        Whether an exact fit ends by checking its likelihood against simulated paths.
    memory
        Megabytes of rows to keep in memory. Larger data is read again on each pass.
    checkpoint
        A file in which long work keeps its progress, and from which it resumes.
    scheduler
        The address of a Dask cluster, or a `Client`, to spread the work over.
    """

    contaminants: str | None = None
    optimizer: str = "bfgs"
    se: str = "auto"
    bootstrap: int | None = None
    sample: int | None = None
    upper_share: float | None = None
    check: bool = True
    memory: float = MEMORY
    checkpoint: str | os.PathLike[str] | None = None
    scheduler: Any = None
    methods = (*MethodOptions.methods, "lemma1")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("optimizer", self.optimizer, OPTIMIZERS)
        require_one_of("se", self.se, _ERRORS)
        require_one_of("check", self.check, (True, False))
        require_whole("bootstrap", self.bootstrap, 2, 100_000)
        require_whole("sample", self.sample, 2, 100_000_000)
        share = self.upper_share
        if share is not None and not (self.sample and isinstance(share, Real) and 0 < share < 1):
            raise ModelError("upper_share must be between 0 and 1, and needs a sample size.")
        if self.bootstrap and self.se not in ("auto", "bootstrap"):
            raise ModelError(f"Ask for a bootstrap or for {self.se} standard errors, not both.")
        if not (isinstance(self.memory, Real) and float(self.memory) > 0):
            raise ModelError("memory must be a positive number of megabytes.")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise ModelError(f"checkpoint must be a path, not {shown(self.checkpoint)}.")

    @property
    def budget(self) -> float:
        """`memory`, in bytes."""
        return self.memory * 1e6

    @property
    def portable(self) -> Self:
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

    def validate(self, model: Model) -> None:
        """Refuse, before any data is read, what cannot be done."""
        require_free(model)
        if self.method == "lemma1":
            require_simple(model)
        self.error_kind(model)
        if self.checkpoint is not None:
            checked(self.checkpoint)

    def open_cluster(self) -> AbstractContextManager[DaskCluster | None]:
        return nullcontext() if self.scheduler is None else connected(self.scheduler, self.device)


def require_free(model: Model) -> None:
    if not model.free:
        raise ModelError('The model has nothing to estimate. Give a parameter the formula "~ 1".')
