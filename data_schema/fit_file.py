"""The fit file: plain JSON, checked field by field when it is read."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .encoding.encoder import Encoder
from .errors import ModelError
from .spec.model import Model

FORMAT = 1


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float | None
    """None where the data does not pin the estimate down."""
    mc_se: float | None = None
    """The part of `se` that is Monte Carlo error."""


@dataclass(frozen=True)
class FitRecord:
    """docs/fit-file.md describes each field."""

    converged: bool
    method: str
    device: str
    optimizer: str
    n: float
    rows: int
    left_out: dict[str, int]
    log_likelihood: float
    seconds: float
    estimates: dict[str, Estimate]
    covariance_kind: str
    covariance: list[list[float]]
    weighted: bool
    latest_time: float
    data_digest: str
    simulated_example: bool
    seed: int
    versions: dict[str, str]
    encoder: Encoder
    notes: list[str] = field(default_factory=list)
    simulation: dict[str, float] = field(default_factory=dict)
    check: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        saved = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "encoder"}
        saved["estimates"] = {
            name: {"value": e.value, "se": e.se} | ({} if e.mc_se is None else {"mc_se": e.mc_se})
            for name, e in self.estimates.items()
        }
        model = {"model": self.encoder.model.to_dict(), "design": self.encoder.to_dict()}
        return {"format": FORMAT, **saved, **model}

    @classmethod
    def from_dict(cls, saved: Any) -> FitRecord:
        if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
            raise ModelError("This is not a fit file: it has no format number.")
        if saved["format"] != FORMAT:
            raise ModelError(
                f"This fit file has format {saved['format']}. Upgrade ddm-engine to read it."
            )
        values: dict[str, Any] = {}
        for name, read in _READERS.items():
            try:
                values[name] = read(saved[name])
            except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
                raise ModelError(
                    f"The fit file is damaged: {name!r} is missing or not valid."
                ) from None
        size = len(values["estimates"])
        if [len(row) for row in values["covariance"]] != [size] * size:
            raise ModelError("The fit file is damaged: 'covariance' does not match the estimates.")
        return cls(
            encoder=Encoder.from_dict(Model.from_dict(saved.get("model")), saved.get("design")),
            **values,
        )


def read_fit(path: str | os.PathLike[str]) -> FitRecord:
    try:
        return FitRecord.from_dict(json.loads(Path(path).expanduser().read_bytes()))
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not a fit file, since it is not JSON: {error}.") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _of(kind: type) -> Any:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise TypeError
        return value

    return read


def _number(value: Any) -> Any:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise TypeError
    return value


def _positive(value: Any) -> Any:
    if _number(value) <= 0:
        raise ValueError
    return value


def _estimate(saved: Any) -> Estimate:
    errors = (None if saved.get(key) is None else _number(saved[key]) for key in ("se", "mc_se"))
    return Estimate(float(_number(saved["value"])), *errors)


def _table(read: Any) -> Any:
    return lambda saved: {key: read(value) for key, value in saved.items()}


def _list(read: Any) -> Any:
    return lambda saved: [read(value) for value in _of(list)(saved)]


_READERS = {
    **dict.fromkeys(("converged", "weighted", "simulated_example"), _of(bool)),
    **dict.fromkeys(("method", "device", "optimizer", "covariance_kind", "data_digest"), _of(str)),
    **dict.fromkeys(("log_likelihood", "seconds"), _number),
    **dict.fromkeys(("n", "latest_time"), _positive),
    **dict.fromkeys(("rows", "seed"), _of(int)),
    **dict.fromkeys(("simulation", "check"), _table(_number)),
    "left_out": _table(_of(int)),
    "versions": _table(_of(str)),
    "notes": _list(_of(str)),
    "estimates": _table(_estimate),
    "covariance": _list(_list(_number)),
}
