"""The table of parameters. Formulas, files, starting values and standard errors follow from it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Link = Literal["identity", "log", "logit", "tanh"]
Owner = Literal["diffusion", "delay", "mixture"]


@dataclass(frozen=True)
class Parameter:
    owner: Owner
    """The model family, or the wrapper around a family, that reads this parameter."""
    link: Link
    default: float
    meaning: str

    @property
    def positive(self) -> bool:
        """Whether the link keeps the parameter above zero."""
        return self.link in ("log", "logit")

    @property
    def can_vanish(self) -> bool:
        """Whether zero, which the link only approaches, is a model of its own."""
        return self.positive and self.default == 0


PARAMETERS: dict[str, Parameter] = {
    "mu1": Parameter("diffusion", "identity", 0.0, "drift while deciding"),
    "gamma1": Parameter("diffusion", "identity", 0.0, "growth (+) or leak (-) while deciding"),
    "sigma1": Parameter("diffusion", "log", 1.0, "noise while deciding"),
    "bound": Parameter("diffusion", "log", 1.0, "half the distance between the barriers"),
    "mu0": Parameter("diffusion", "identity", 0.0, "drift during the exposure"),
    "gamma0": Parameter("diffusion", "identity", 0.0, "growth (+) or leak (-) during the exposure"),
    "sigma0": Parameter("diffusion", "log", 1.0, "noise during the exposure"),
    "ndt": Parameter("delay", "log", 0.0, "non-decision time, in seconds"),
    "ndt_range": Parameter("delay", "log", 0.0, "full width of a uniform spread of ndt"),
    "start": Parameter("diffusion", "tanh", 0.0, "offset of the start, as a fraction of bound"),
    "start_range": Parameter("diffusion", "log", 0.0, "full width of a uniform spread of start"),
    "mu1_sd": Parameter("diffusion", "log", 0.0, "standard deviation of mu1 between rows"),
    "lapse": Parameter("mixture", "logit", 0.0, "share of rows with a random choice and time"),
    "collapse": Parameter("diffusion", "identity", 0.0, "closing rate of the barriers, per second"),
    "guess": Parameter("mixture", "logit", 0.0, "share of responses too fast to be decisions"),
    "guess_time": Parameter("mixture", "log", 0.0, "median time of a guess, in seconds"),
    "guess_upper": Parameter("mixture", "logit", 0.0, "share of guesses with the upper choice"),
    "guess_shape": Parameter("mixture", "log", 0.0, "how sharply the times of guesses end"),
    "idle": Parameter("mixture", "logit", 0.0, "share of responses too late to be decisions"),
    "idle_time": Parameter("mixture", "log", 0.0, "median time of an idle response, in seconds"),
    "idle_upper": Parameter("mixture", "logit", 0.0, "share of idle ones with the upper choice"),
    "idle_shape": Parameter("mixture", "log", 0.0, "how closely idle times cluster"),
}
"""Estimates are in this order in a fit file, so entries may be added but never reordered."""


class Contaminant(NamedTuple):
    """The parameters of one kind of response that is no decision."""

    share: str
    time: str
    upper: str
    shape: str


GUESS = Contaminant("guess", "guess_time", "guess_upper", "guess_shape")
IDLE = Contaminant("idle", "idle_time", "idle_upper", "idle_shape")
CONTAMINANTS = (GUESS, IDLE)
CONTAMINANT_DEFAULTS = {
    **{GUESS.time: 0.15, GUESS.upper: 0.5, GUESS.shape: 2.0},
    **{IDLE.time: 30.0, IDLE.upper: 0.5, IDLE.shape: 1.0},
}
"""The defaults beside a share that is fixed. Beside one that is estimated, so are these."""
SHARES = ("lapse", GUESS.share, IDLE.share)
"""Of the rows that are no decisions."""


def is_positive(estimate: str) -> bool:
    """Whether this estimate is a parameter on its own scale, and so one that cannot be zero."""
    return estimate in PARAMETERS and PARAMETERS[estimate].positive


def owned_by(owner: Owner) -> tuple[str, ...]:
    return tuple(name for name, parameter in PARAMETERS.items() if parameter.owner == owner)
