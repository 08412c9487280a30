"""`evaluate`: held-out scores, and the forms in which they are shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...data_schema.errors import DataError
from ...data_schema.io.output import PathLike, check_output, json_text, write_text
from ...data_schema.spec.model import Model
from ..data.population import Drawn, Population
from ..likelihood.specified import Specified
from ..numerics.arithmetic import computing
from ..prediction.holdout import HeldOutScores, held_out
from ..reporting.fit_checks import prediction_table, prediction_verdict
from ..reporting.formatting import wrapped
from ..reporting.provenance import provenance
from ..runtime import progress
from ..runtime.options import DeviceOptions
from .inputs import ModelLike, open_model, specify_observed
from .results import Fit
from .signatures import takes
from .simulate import source_or_example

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


def observed_rows(data: Any, model: Model | Fit) -> tuple[Specified, Drawn]:
    """A bounded sample of rows with outcomes. Without data, the example campaign's."""
    if data is None and isinstance(model, Fit) and not model.record.simulated_example:
        raise DataError("This sets the fit beside observed choices and times, so give the data.")
    source, specified = specify_observed(source_or_example(data), model)
    return specified, Population(source, specified.encoder, "required").sample()


@takes(DeviceOptions)
def evaluate(
    data: Any, model: ModelLike, *, after: float | Sequence[float] | None = None, **options: Any
) -> Evaluation:
    """Refit on half of the rows, and score the chances of the upper choice on the other half.

    A logit on the same covariates and exposure, fitted to the same half, is scored alike.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A fit, or a model with a value for every parameter, which is then scored as it stands.
    after
        Score those who have not acted by these times. By default, 0 and the quartiles.
    **options

    Examples
    --------
    >>> sorted(ddm.evaluate(data, fit).calibration)
    ['logit', 'model']
    """
    opened, device = open_model(model), DeviceOptions(**options).open_device()
    progress.stage("Predicting held-out rows")
    with computing():
        scores = held_out(opened, *observed_rows(data, opened), device, after)
    notes = [*provenance(opened, data is None), *scores.notes]
    return Evaluation(**vars(replace(scores, notes=notes)))
