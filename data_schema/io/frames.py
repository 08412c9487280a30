"""pandas, Polars and Arrow tables, and dicts of arrays, as one Arrow table."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..names import listed, shown


def as_table(data: Any) -> pa.Table:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(data, pa.Table):
        return data
    if pandas and isinstance(data, pandas.DataFrame):
        named = [name for name in data.index.names if name is not None and name not in data]
        return _from_columns(list((data.reset_index(named) if named else data).items()))
    if polars and isinstance(data, polars.DataFrame | polars.LazyFrame):
        return data.lazy().collect().to_arrow()
    if isinstance(data, Mapping):
        return _from_columns(list(data.items()))
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return pa.table(data)
        except pa.ArrowException as error:
            raise DataError(f"Cannot read the {type(data).__name__} as a table: {error}") from None
    raise DataError(
        "Data is a path, a list of paths, a pandas, Polars or Arrow table, or a dict of arrays, "
        f"not {type(data).__name__}."
    )


def _from_columns(items: list[tuple[object, Any]]) -> pa.Table:
    columns = [_column(name, values) for name, values in items]
    if len(lengths := set(map(len, columns))) > 1:
        raise DataError(f"The columns differ in length: {listed(sorted(lengths))}.")
    return pa.table(columns, names=[str(name) for name, _ in items])


def _column(name: object, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise DataError(f"Column {shown(name)} must be a list or an array of one dimension.")
    if isinstance(values, np.ndarray) and type(values) is np.ndarray and _is_plain(values.dtype):
        content = pa.py_buffer(np.ascontiguousarray(values))  # pa.array would import pandas
        kind = pa.from_numpy_dtype(values.dtype)
        return pa.Array.from_buffers(kind, len(values), [None, content])
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        import pandas as pd

        # Mixed types become text, so that a stray word is reported only if the column is used.
        return pa.array([None if pd.isna(each) is True else str(each) for each in values])


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iuf" and dtype.isnative and dtype.itemsize <= 8
