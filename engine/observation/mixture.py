"""What the exact and the simulated method have in common."""

from typing import Any, NamedTuple, Protocol

from ..data.block import Block
from ..model.parameters import Users
from ..model.predictors import Observation
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints
from ..runtime.device import Cpu


class Scored(NamedTuple):
    log: Dual
    """Each row's log-likelihood."""
    decided: Floats | None
    """Under a window, each row's chance of deciding within it."""


class Law(Protocol):
    def score(self, block: Block, users: Users, device: Cpu) -> Scored: ...


def per_row(x: Dual, user: Ints | None) -> Dual:
    """From users to rows. What all users share stays a single number."""
    return x if user is None or len(x.value) == 1 else x[user]


def with_lapses(
    log: Dual, users: Users, block: Block, widths: Any, observation: Observation
) -> Dual:
    """Mix in responses that are uniform over both choices and the span, given cell widths."""
    if not users.uses("lapse"):
        return log
    lapse = per_row(users.natural("lapse"), block.user)
    uniform = dual.log(Dual(widths / (2 * (observation.span or 0.0))))
    return dual.log_add(log + dual.log(1 - lapse), uniform + dual.log(lapse))
