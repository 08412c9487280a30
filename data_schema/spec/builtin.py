"""The models that have a name. Table numbers are those of Chiong, Shum, Webb and Chen (2018)."""

from .model import Model

# Table 3 (2): the coefficients of mu1 and of mu0.
_PUBLISHED = {
    "Intercept": (-1.448, -0.0758),
    "android_version": (-0.0464, 0.125),
    "volume": (0.319, 0.0414),
    "ios": (0.0947, 0.0683),
    "ios_version": (0.0282, -0.0578),
    "samsung": (-0.327, 0.0220),
    "resolution": (0.101, -0.115),
    "wifi": (-0.374, 0.118),
}
_COVARIATES = "~ " + " + ".join(list(_PUBLISHED)[1:])

# The paper's text gives sigma1 = 1 and no window. A noise of 2 and a window of 15 s are inferred
# from the fact that they reproduce its Table 5.
_LEAKY = Model(step=0.25, sigma1=2, gamma1="~ 1")
_TWO_STAGE = _LEAKY.replace(exposure=30)

BUILTIN: dict[str, Model] = {
    "simple": Model(),
    "leaky": _LEAKY,
    "two-stage": _TWO_STAGE,
    "campaign": _TWO_STAGE.replace(mu1=_COVARIATES, mu0=_COVARIATES),
    "classic": Model(ndt="~ 1", start="~ 1"),
    "paper-homogeneous": _TWO_STAGE.replace(
        window=15, mu1=-1.143, gamma1=0.195, bound=9.215, mu0=-0.207, gamma0=-0.208
    ),
    "paper-heterogeneous": _TWO_STAGE.replace(
        window=15,
        mu1={term: mu1 for term, (mu1, _) in _PUBLISHED.items()},
        gamma1=0.218,
        bound=9.149,
        mu0={term: mu0 for term, (_, mu0) in _PUBLISHED.items()},
        gamma0=-0.2909,
    ),
}
