"""Parts whose cells are text until they are read, and the one of those that is JSON."""

import glob
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from ..names import distinct
from ..notices import notice
from .layout import PADDING
from .notation import MOST_SHAPES, Notation, Shapes, doubt_about, notations, remarks, shapes_of
from .parts import Part, reading

BLOCK_BYTES = 2**22
_JSON, _JSON_ROWS = "JSON Lines, or a JSON array of objects", 65_536

Batch = list[pa.Array]
"""The cells of some rows, by column and without their padding."""


@dataclass(frozen=True, eq=False)
class TextPart(Part):
    notations: dict[str, Notation] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def _cells(self, places: list[int]) -> Iterator[Batch]: ...

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        for batch in self._cells(list(map(self.schema.get_field_index, columns))):
            pairs = zip(columns, batch, strict=True)
            yield pa.table({name: self.notations[name].read(cells) for name, cells in pairs})

    def _typed(self, names: list[str], batches: Iterable[Batch], decimal: str) -> Self:
        rows, shapes = 0, {name: Shapes() for name in distinct(names)}
        for batch in batches:
            rows += len(batch[0])
            for seen, cells in zip(shapes.values(), batch, strict=True):
                seen |= shapes_of(cells) if len(seen) < MOST_SHAPES else Shapes()
        found = notations(shapes, decimal)
        for remark in remarks(shapes, found):
            notice(f"{self.path}: {remark}")
        schema = pa.schema([(name, each.type) for name, each in found.items()])
        doubts = {name: each.doubt for name, each in found.items() if each.doubt}
        return replace(self, schema=schema, rows=rows, notations=found, doubts=doubts)

    def doubts_beside(self, parts: Sequence[Part]) -> dict[str, str]:
        """A slow person's 1.250 is in doubt if that mark parts thousands in the others' files."""
        doubts = dict(self.doubts)
        for name, own in self.notations.items():
            others = (x.notations.get(name) for x in parts if isinstance(x, TextPart))
            if own.undecided and any(x and x.thousands == own.decimal for x in others):
                doubts[name] = doubt_about(name, own.decimal)
        return doubts


@dataclass(frozen=True, eq=False)
class JsonPart(TextPart):
    keys: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: Path) -> "JsonPart":
        part = cls(path, pa.schema([]), 0)
        whole = {"sample_size": -1, "maximum_depth": 1, "map_inference_threshold": -1}
        with reading(path, _JSON), pa.input_stream(str(path)) as stream:
            while stream.read(BLOCK_BYTES):  # DuckDB takes an archive that was cut short for whole.
                pass
            part = replace(part, keys=tuple(part._relation(**whole).columns))
        return part._typed(list(part.keys), part._cells(list(range(len(part.keys)))), decimal=".")

    def _relation(self, **options: Any) -> Any:
        cursor = _database().cursor()
        cursor.execute("SET enable_progress_bar = false")
        name = glob.escape(str(self.path))
        return cursor.read_json(name, records="true", hive_partitioning=False, **options)

    def _cells(self, places: list[int]) -> Iterator[Batch]:
        with reading(self.path, _JSON):
            relation = self._relation(columns={self.keys[place]: "VARCHAR" for place in places})
            for batch in pa.RecordBatchReader.from_stream(relation.arrow(_JSON_ROWS)):
                yield [pc.utf8_trim(cells, PADDING) for cells in batch.columns]


@cache
def _database() -> Any:
    """One for the process, since starting it takes longer than reading a person's file."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
