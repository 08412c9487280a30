"""What a reader must be told about where the data and the fixed values come from."""

from ...data_schema.spec.builtin import BUILTIN
from ...data_schema.spec.model import Model
from ..estimation.estimates import Estimates

SIMULATED = "The example campaign is simulated: these are not real users."


def provenance(given: Model | Estimates, example_rows: bool) -> list[str]:
    model, paper = given if isinstance(given, Model) else given.model, BUILTIN["paper-homogeneous"]
    notes = []
    if example_rows or (isinstance(given, Estimates) and given.record.simulated_example):
        notes.append(SIMULATED)
    if (model.sigma1, model.step) == (paper.sigma1, paper.step):
        ours = "sigma1 = 2 and window = 15 are" if model.window == paper.window else "sigma1 = 2 is"
        source = "Table 5 of Chiong et al. (2018)"
        notes.append(f"{ours} our inference from {source}, not their statement.")
    return notes
