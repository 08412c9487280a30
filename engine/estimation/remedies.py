"""What a modeller would try first, where a model misses its data."""

from ...data_schema.encoding.outcome_columns import named_as_length
from ...data_schema.fit_file import Miss
from ...data_schema.names import matches
from ...data_schema.spec.model import Model

_USUALLY_LACKING = ("ndt", "gamma1", "start", "ndt_range", "mu1_sd", "collapse")
_SUGGESTED = 2


def remedy(miss: Miss, model: Model, covariates: list[str]) -> str:
    column, parameters = next(iter(miss.cell), ""), "mu1"
    if miss.by_time is not None:
        parameters = "bound or ndt" if model.uses("ndt") else "bound or mu1"
    if model.two_stage and not isinstance(model.exposure, str) and named_as_length(column):
        return f'If {column} is the length of each ad, set exposure = "{column}".'
    if column and column not in covariates:
        return (
            f"If {column} is known before the response, add it to the formula of {parameters}. "
            "Otherwise list it as after_response."
        )
    if miss.outcome == "undecided" and not miss.observed:
        return "If the timeouts were removed from the data, use a window and no deadline."
    if len(miss.cell) > 1:
        return f"Let the terms of {parameters} interact, as in ~ {' * '.join(miss.cell)}."
    if column and isinstance(model.exposure, str) and matches(model.exposure, [column]):
        if "sigma0" not in model.free:
            return 'Estimate sigma0 with "~ 1".'
        return "Lengths differ in a way that the model lacks. counterfactual still measures them."
    lacking = [name for name in _USUALLY_LACKING if not model.uses(name)][:_SUGGESTED]
    more = " or ".join(f'{name} = "~ 1"' for name in lacking) or "more covariates"
    if column:
        return f"Let {parameters} depend on {column} more freely, or try {more}."
    return f"Try {more}."
