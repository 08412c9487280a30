"""The model's parameters: their names, links and defaults."""

from dataclasses import dataclass
from typing import Literal

Link = Literal["identity", "log", "logit", "tanh"]


@dataclass(frozen=True)
class Parameter:
    link: Link
    default: float
    meaning: str


PARAMETERS: dict[str, Parameter] = {
    "mu1": Parameter("identity", 0.0, "drift while deciding"),
    "gamma1": Parameter("identity", 0.0, "amplification (+) or leak (-) while deciding"),
    "sigma1": Parameter("log", 1.0, "noise while deciding"),
    "bound": Parameter("log", 1.0, "half the distance between the barriers"),
    "mu0": Parameter("identity", 0.0, "drift during the exposure"),
    "gamma0": Parameter("identity", 0.0, "amplification (+) or leak (-) during the exposure"),
    "sigma0": Parameter("log", 1.0, "noise during the exposure"),
    "ndt": Parameter("log", 0.0, "non-decision time, in seconds"),
    "ndt_range": Parameter("log", 0.0, "full width of a uniform spread of ndt"),
    "start": Parameter("tanh", 0.0, "offset of the start, as a fraction of bound"),
    "start_range": Parameter("log", 0.0, "full width of a uniform spread of start"),
    "mu1_sd": Parameter("log", 0.0, "standard deviation of mu1 between rows"),
    "lapse": Parameter("logit", 0.0, "share of rows with a random choice and time"),
    "collapse": Parameter("identity", 0.0, "rate at which the barriers close, per second"),
}
