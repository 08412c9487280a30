"""The keys of groups, as Python, tables, text and JSON show them.

`groups` is a table with a row for each group. Each has a result, or a text that says why not.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_schema.io.output import Record
from ...data_schema.names import MISSING_LEVEL, matches


def key_values(groups: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in groups.columns), strict=True))


def by_key(groups: pa.Table, results: Sequence[Any], kind: type) -> dict[Any, Any]:
    """The results of this kind. With one column, a key is its value and no tuple."""
    pairs = zip(key_values(groups), results, strict=True)
    return {key if len(key) > 1 else key[0]: x for key, x in pairs if isinstance(x, kind)}


def with_keys(keys: pa.Table, table: pa.Table) -> pa.Table:
    """The table, after the key of each of its rows."""
    for place, name in enumerate(keys.column_names):
        others = [other for other in keys.column_names if other != name]
        while matches(name, table.column_names + others):
            name = f"group_{name}"
        table = table.add_column(place, name, keys.column(place))
    return table


def key_text(value: Any) -> str:
    return MISSING_LEVEL if value is None else str(value)


def group_records(
    groups: pa.Table, results: Sequence[Any], field: str, content: Callable[[Any], Record]
) -> list[Record]:
    """For JSON: each group's key, with the content of its result in `field`, or its error."""
    records = []
    for key, result in zip(key_values(groups), results, strict=True):
        group = dict(zip(groups.column_names, map(_json_key, key), strict=True))
        found, error = (None, result) if isinstance(result, str) else (content(result), None)
        records.append({"group": group, field: found, "error": error})
    return records


def _json_key(value: Any) -> Any:
    plain = isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value))
    return value if plain else str(value)
