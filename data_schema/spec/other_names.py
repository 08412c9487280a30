"""What other tools call our keys, so that a message can point to our spelling."""

from collections.abc import Iterable

from ..checks import refuse_unknown
from ..errors import ModelError
from ..names import fold, shown

_OTHERS = {
    "mu1": ("v", "drift", "drift_rate", "delta", "mu", "nu"),
    "bound, which is half the distance between the barriers": (
        *("a", "b", "alpha", "boundary", "threshold"),
    ),
    "start, which runs from -1 to 1 and is 0 for no bias": (
        *("z", "zr", "w", "x0", "beta", "bias", "starting_position"),
    ),
    "ndt": ("t", "t0", "ter", "tau", "nondecision", "non_decision_time"),
    "mu1_sd": ("sv", "eta"),
    "start_range, in the unit of start": ("sz", "szr", "sw"),
    "ndt_range": ("st", "st0"),
    "sigma1": ("s", "noise", "sigma"),
    "gamma1, which is negative for a leak": ("leak", "gamma"),
    "lapse": ("p_outlier", "mixture_coef"),
    "time": ("rt",),
    "choice": ("response",),
    "cluster": ("subject", "subj_idx", "participant"),
    'a formula for each parameter, such as mu1 = "~ condition"': ("depends_on",),
}
_OURS = {other: ours for ours, others in _OTHERS.items() for other in others}


def pointer(name: str) -> str:
    """A sentence with our name for another tool's, or nothing."""
    ours = _OURS.get(fold(name))
    return f"Here that is {ours}. docs/conversions.md converts values." if ours else ""


def refuse_unknown_names(keys: Iterable[str], known: Iterable[str], noun: str) -> None:
    names = list(known)
    for key in keys:
        if key not in names and (hint := pointer(key)):
            raise ModelError(f"Unknown {noun} {shown(key)}. {hint}")
        refuse_unknown([key], names, noun)
