"""`evaluate`: held-out scores, and the forms in which they are shown."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...data_schema.errors import DataError
from ...data_schema.io.output import PathLike, check_output, json_text, write_text
from ...data_schema.spec.model import Model
from ..data.population import Drawn, Population
from ..likelihood.specified import Specified
from ..numerics.arithmetic import computing
from ..prediction.holdout import HeldOutScores, HoldOut, held_out
from ..reporting.fit_checks import prediction_table, prediction_verdict
from ..reporting.formatting import wrapped
from ..reporting.provenance import provenance
from ..runtime import progress
from .inputs import ModelLike, open_model, specify_observed
from .results import Fit
from .signatures import takes
from .simulate import or_example

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Evaluation(HeldOutScores):
    """Scores on held-out rows. docs/report.md describes each field.

    Examples
    --------
    >>> scores = fit.evaluate(data, after=0)
    >>> scores.rows[0]["log_loss_model"] < 0.2
    True
    """

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that the command prints."""
        return f"{wrapped(prediction_verdict(self))}\n\n{prediction_table(self).text()}"

    def to_json(self) -> str:
        """What the command prints with `--json`."""
        saved = ("rows", "calibration", "converged", "notes")
        return json_text({name: getattr(self, name) for name in saved})

    def save(self, path: PathLike) -> None:
        """Write that to a file whose name ends in .json."""
        write_text(check_output(path, (), (".json",)), self.to_json())

    def plot(self) -> Figure:
        """Observed against predicted rates."""
        from ..reporting.fit_plots import calibration_plot

        return calibration_plot(self)


def observed_rows(data: Any, model: Model | Fit, *extra: str) -> tuple[Specified, Drawn]:
    """A bounded sample of rows with outcomes. Without data, the example campaign's."""
    if data is None and isinstance(model, Fit) and not model.record.simulated_example:
        raise DataError("This sets the fit beside observed choices and times, so give the data.")
    source, specified = specify_observed(or_example(data), model)
    return specified, Population(source, specified.encoder, "required", extra).sample()


@takes(HoldOut)
def evaluate(data: Any, model: ModelLike, **options: Any) -> Evaluation:
    """Refit on half of the rows, and score the chances of the upper choice on the other half.

    A logit and boosted trees, with the same covariates, exposure and rows, are scored alike.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A fit, or a model with a value for every parameter, which is then scored as it stands.
    **options

    Examples
    --------
    >>> sorted(ddm.evaluate(data, fit).calibration)
    ['logit', 'model']
    """
    opened, chosen = open_model(model), HoldOut(**options)
    progress.stage("Predicting held-out rows")
    with computing():
        rows = observed_rows(data, opened, *filter(None, [chosen.split]))
        scores = held_out(opened, *rows, chosen)
    notes = [*provenance(opened, data is None), *scores.notes]
    return Evaluation(**vars(replace(scores, notes=notes)))
