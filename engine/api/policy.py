"""`policy`: a length for each user, and a rule that can be deployed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...data_schema.errors import DataError, ModelError
from ...data_schema.io.columns import Columns
from ...data_schema.io.frames import as_table
from ...data_schema.io.output import PathLike, Record, check_output, json_text, write_text
from ...data_schema.io.sources import BATCH_ROWS, open_source
from ...data_schema.names import matches
from ..advertising.answer import Evidence
from ..advertising.policy import ByModel, learn_policy
from ..advertising.question import Question
from ..advertising.rule import Rule, conditions_in
from ..numerics.arithmetic import computing
from ..reporting.formatting import wrapped
from ..reporting.policy_summary import policy_text, why_withheld
from ..reporting.provenance import provenance
from ..reporting.rule_text import rule_sql, rule_text
from ..runtime import progress
from .counterfactual import open_study
from .inputs import ModelLike
from .signatures import takes

RULE_KINDS = (".json", ".sql", ".txt")


@dataclass(frozen=True, repr=False)
class Policy:
    """Which length each user should get. docs/experiments.md describes each field.

    Examples
    --------
    >>> policy = ddm.policy(data, "paper-heterogeneous", exposure=[0, 30])
    >>> policy.evidence, policy.score(data).column_names
    ('projected', ['best_exposure', 'rule_exposure', 'fallback'])
    """

    rule: Rule | None
    goal: str = ""
    value: Record | None = None
    randomised: bool | None = None
    today: float | None = None
    converged: bool = True
    notes: list[str] = field(default_factory=list)
    by_model: ByModel | None = None

    @property
    def evidence(self) -> Evidence:
        return self.rule.evidence if self.rule else "withheld"

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that the command prints."""
        if self.rule is None:
            return "\n".join(map(wrapped, self.notes))
        text = policy_text(self.rule, self.goal, self.value, self.randomised, self.today)
        return "\n\n".join([text, *(wrapped(note, "Note: ") for note in self.notes)])

    def to_dict(self) -> Record:
        """The fields, as plain values."""
        own = {name: x for name, x in vars(self).items() if name != "by_model"}
        return {"evidence": self.evidence, **msgspec.to_builtins(own)}

    def _rule(self) -> Rule:
        if self.rule is None:
            raise ModelError(f"There is no policy. {' '.join(self.notes)}")
        return self.rule

    @property
    def columns(self) -> list[str]:
        """Those that scoring a row reads."""
        return [*self._rule().known, *(self.by_model.columns if self.by_model else ())]

    def _scored(self, table: pa.Table) -> dict[str, Any]:
        rule = self._rule()
        best, fallback = by_rule = rule.lengths(Columns(table))
        if self.by_model:
            with computing():
                own, described = self.by_model.best(table)
            best, fallback = np.full(table.num_rows, rule.fallback), ~described
            best[described] = own
        return {"best_exposure": best, "rule_exposure": by_rule[0], "fallback": fallback}

    def best_exposure(self, row: Mapping[str, Any]) -> float:
        """One user's length, in seconds.

        Parameters
        ----------
        row
            The user's values, by column. One that is absent counts as missing.

        Examples
        --------
        >>> policy = ddm.policy(data, "paper-heterogeneous", exposure=[0, 30])
        >>> policy.best_exposure(data.slice(0, 1).to_pylist()[0]) in (0, 30)
        True
        """
        given = {name: matches(name, list(row)) for name in self.columns}
        values = {name: [row[keys[0]] if keys else None] for name, keys in given.items()}
        table = as_table(values or {"row": [0]})
        return float(self._scored(table)["best_exposure"][0])

    def score_batches(self, data: Any) -> Iterator[pa.Table]:
        """`score`, a table at a time, in memory that does not grow with the rows."""
        if not (source := open_source(data)).rows:
            raise DataError("There are no rows to score: the data is empty.")
        rows = self.by_model.encoder.batch_rows if self.by_model else BATCH_ROWS
        for table in source.map(lambda table: pa.table(self._scored(table)), self.columns, rows):
            progress.tick(table.num_rows / source.rows)
            yield table

    def score(self, data: Any) -> pa.Table:
        """Each row's best length, the rule's length, and whether it got the fall-back.

        Parameters
        ----------
        data
            A path or a table, with the users' covariates.
        """
        return pa.concat_tables(self.score_batches(data))

    def save_rule(self, path: PathLike) -> None:
        """Write the rule as .json, which `load_policy` opens, or as .sql or .txt."""
        rule, kind = self._rule(), check_output(path, (), RULE_KINDS).suffix.lower()
        if kind == ".json":
            write_text(path, json_text(msgspec.to_builtins(rule)))
        else:
            write_text(path, (rule_sql if kind == ".sql" else rule_text)(rule) + "\n")


@takes(Question)
def policy(data: Any, model: ModelLike, **options: Any) -> Policy:
    """Learn which length suits which user.

    From an experiment's outcomes it is a small tree, with its value on held-out rows. Otherwise it
    is the model's projection for each user, with a tree that comes close to it.

    Parameters
    ----------
    data, model
        As for `counterfactual`. The data needs no column of exposures if it has no outcomes.
    **options

    Examples
    --------
    >>> ddm.policy(data, "paper-heterogeneous", exposure=[0, 30]).rule.fallback
    30.0
    """
    study = open_study(data, model, Question(**options), new_rows=True)
    progress.stage("Learning a policy")
    with computing():
        learned = learn_policy(study)
    if isinstance(learned, str):
        notes = why_withheld(study, learned)
        return Policy(None, study.question.goal, converged=study.converged, notes=notes)
    measurement = study.measurement if learned.rule.evidence == "measured" else None
    assignment = measurement and measurement.assignment
    return Policy(
        learned.rule,
        study.question.goal,
        learned.value,
        assignment.is_random if assignment else None,
        study.current,
        study.converged,
        [*provenance(study.model, data is None), *(assignment.notes if assignment else [])],
        learned.by_model,
    )


def load_policy(path: PathLike) -> Policy:
    """Open a rule that `Policy.save_rule` wrote as .json, to score new rows by it.

    Parameters
    ----------
    path
        The file.

    Examples
    --------
    >>> ddm.policy(data, "paper-heterogeneous", exposure=[0, 30]).save_rule("rule.json")
    >>> ddm.load_policy("rule.json").score(data).num_rows
    5000
    """
    try:
        rule = msgspec.json.decode(Path(os.path.expanduser(path)).read_bytes(), type=Rule)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ModelError(f"{path} is not a rule saved by policy: {error}.") from None
    for each in conditions_in(rule.tree):
        if each.column not in rule.known or (
            each.test == "at most" and isinstance(each.value, str)
        ):
            raise ModelError(f"{path} is damaged, in its condition on {each.column!r}.")
    return Policy(rule)
