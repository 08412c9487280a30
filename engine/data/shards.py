"""One large fit on a cluster: each worker reads its own shards, and keeps them where they fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar

from ...data_schema.io.sources import Source
from ..runtime import progress
from ..runtime.dask import Cluster
from ..runtime.device import Cpu
from .block import Block, Scaling
from .reader import Piece, Reader
from .scan import Reading, hold
from .storage import Data, Resident, Sample, Streamed
from .summary import Census

R = TypeVar("R")


@dataclass(frozen=True)
class _Shard:
    source: Source
    first_row: int
    reading: Reading


class _Findings(NamedTuple):
    census: Census
    thinned: list[Block]
    rows: float
    """Distinct rows that the worker keeps; infinite if they did not fit."""


def _read(
    reader: Reader, total: int, budget: float, place: tuple[Source, int], device: Cpu
) -> _Shard:
    """The shard may keep its share of the whole cluster's budget."""
    source, first_row = place
    pieces = reader.map(reader.piece, source, device, first_row)
    reading = Reading.of(pieces, reader, total, budget * source.rows / total)
    return _Shard(source, first_row, reading)


def _findings(shard: _Shard, _: Cpu) -> _Findings:
    reading = shard.reading
    rows = float("inf") if reading.thinned else sum(map(len, reading.blocks))
    return _Findings(reading.census, reading.thinned + reading.thin(), rows)


def _pieces(shard: _Shard, _: Cpu) -> list[Piece]:
    return shard.reading.kept


def _sample(scaling: Scaling, shard: _Shard, device: Cpu) -> Resident | Streamed:
    if shard.reading.thinned:
        return Streamed(shard.source, shard.reading.reader, scaling, device, shard.first_row)
    return Resident([scaling.apply(block) for block in shard.reading.blocks], device)


def _mapped(task: Callable[[Block, Cpu], R], sample: Resident | Streamed, device: Cpu) -> list[R]:
    return list(replace(sample, device=device).map(task))


@dataclass(frozen=True)
class Sharded:
    cluster: Cluster
    samples: list[Any]
    """A future for each shard."""

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterator[R]:
        progress.stage("A pass over the data")
        futures = [self.cluster.submit(partial(_mapped, task), each) for each in self.samples]
        return chain.from_iterable(self.cluster.results(futures))


def _anchored(source: Source) -> Source:
    """With absolute paths, since a worker has a working folder of its own."""
    members = (
        replace(each, part=replace(each.part, path=path.absolute()))
        if (path := each.part.path)
        else each
        for each in source.members
    )
    return replace(source, members=tuple(members))


def gather_on(
    cluster: Cluster, source: Source, reader: Reader, device: Cpu, draws: bool
) -> tuple[Data, Sample]:
    """The first pass, on the workers.

    Rows that collapse into one block come here, since a pass over them is quicker than a message.
    So do any that fit in memory, if it is bootstrap `draws` that the cluster is to share.
    """
    sources = _anchored(source).shards(reader.batch_rows)
    places = zip(sources, accumulate((each.rows for each in sources), initial=0), strict=False)
    read = partial(_read, reader, source.rows, reader.budget * cluster.workers)
    shards = [cluster.submit(read, place) for place in places]
    reading, rows = Reading(reader, source.rows), 0.0
    for found in cluster.results([cluster.submit(_findings, each) for each in shards]):
        reading.census += found.census
        reading.thinned += found.thinned
        rows += found.rows
    if rows <= reader.batch_rows or (draws and rows * reader.row_bytes <= reader.budget):
        pieces = chain.from_iterable(cluster.results([cluster.submit(_pieces, s) for s in shards]))
        return hold(Reading.of(pieces, reader, source.rows, float("inf")), device)
    data = reading.data()
    prepare = partial(_sample, data.scaling)
    return data, Sharded(cluster, [cluster.submit(prepare, each) for each in shards])
