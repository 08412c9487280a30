"""What a reader must be told about where the data and the fixed values come from."""

from ...data_schema.spec.builtin import BUILTIN
from ...data_schema.spec.model import Model
from ..api.inputs import as_model
from ..api.results import Fit

SIMULATED = "The example campaign is simulated: these are not real users."


def inferred(model: Model) -> list[str]:
    """A note on the values that the model shares with our reading of the paper."""
    paper = BUILTIN["paper-homogeneous"]
    if (model.sigma1, model.step) != (paper.sigma1, paper.step):
        return []
    values = "sigma1 = 2 and window = 15 are" if model.window == paper.window else "sigma1 = 2 is"
    return [f"{values} our inference from Table 5 of Chiong et al. (2018), not their statement."]


def provenance(model: Model | Fit, example_rows: bool) -> list[str]:
    simulated = example_rows or (isinstance(model, Fit) and model.record.simulated_example)
    return [SIMULATED] * simulated + inferred(as_model(model))
