"""One large fit on a cluster: each worker reads its own shards, and keeps them where they fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

from ...data_schema.io.sources import Source
from ..model.predictors import Scaling
from ..runtime import progress
from ..runtime.dask import DaskCluster
from ..runtime.device import Device, R
from .block import Block
from .reader import BlockReader, Piece
from .scan import Scan, Scanned, hold
from .storage import InMemory, Storage, Streamed, Task, scaled
from .summary import DataSummary


@dataclass(frozen=True)
class _Shard:
    source: Source
    first_row: int
    scan: Scan


class _Findings(NamedTuple):
    summary: DataSummary
    thinned: list[Block]
    rows: float
    """Distinct rows that the worker keeps; infinite if they did not fit."""


def _read(
    reader: BlockReader, total: int, budget: float, place: tuple[Source, int], device: Device
) -> _Shard:
    """The shard may keep its share of the whole cluster's budget."""
    source, first_row = place
    pieces = reader.map(reader.piece, source, device, first_row)
    scan = Scan.of(pieces, reader, total, budget * source.rows / total)
    return _Shard(source, first_row, scan)


def _findings(shard: _Shard, _: Device) -> _Findings:
    scan = shard.scan
    rows = float("inf") if scan.thinned else sum(map(len, scan.blocks))
    return _Findings(scan.summary, scan.thinned + scan.thin(), rows)


def _pieces(shard: _Shard, _: Device) -> list[Piece]:
    return shard.scan.kept


def _storage(scaling: Scaling, shard: _Shard, device: Device) -> InMemory | Streamed:
    if shard.scan.thinned:
        return Streamed(shard.source, shard.scan.reader, scaling, device, shard.first_row)
    return InMemory.of([scaled(block, scaling) for block in shard.scan.blocks], device)


def _mapped(task: Task[R], storage: InMemory | Streamed, device: Device) -> list[R]:
    return list(replace(storage, device=device).map(task))


@dataclass(frozen=True)
class OnDask:
    cluster: DaskCluster
    storages: list[Any]
    """A future for each shard."""

    def map(self, task: Task[R]) -> Iterator[R]:
        progress.stage("A pass over the data")
        futures = [self.cluster.submit(partial(_mapped, task), each) for each in self.storages]
        return chain.from_iterable(self.cluster.results(futures))


def _anchored(source: Source) -> Source:
    """With absolute paths, since a worker has a working folder of its own."""
    parts = [replace(x.part, path=x.part.path and x.part.path.absolute()) for x in source.members]
    members = (replace(x, part=part) for x, part in zip(source.members, parts, strict=True))
    return replace(source, members=tuple(members))


def gather_on(
    cluster: DaskCluster, source: Source, reader: BlockReader, device: Device, draws: bool
) -> tuple[Scanned, Storage]:
    """The first pass, on the workers.

    Rows that collapse into one block come here, since a pass over them is quicker than a message.
    So do any that fit in memory, if it is bootstrap `draws` that the cluster is to share.
    """
    sources = _anchored(source).shards(reader.batch_rows)
    places = zip(sources, accumulate((each.rows for each in sources), initial=0), strict=False)
    read = partial(_read, reader, source.rows, reader.budget * cluster.workers)
    shards = [cluster.submit(read, place) for place in places]
    scan, rows = Scan(reader, source.rows), 0.0
    for found in cluster.results([cluster.submit(_findings, each) for each in shards]):
        scan.summary += found.summary
        scan.thinned += found.thinned
        rows += found.rows
    if rows <= reader.batch_rows or (draws and rows * reader.row_bytes <= reader.budget):
        pieces = chain.from_iterable(cluster.results([cluster.submit(_pieces, s) for s in shards]))
        return hold(Scan.of(pieces, reader, source.rows, float("inf")), device)
    data = scan.finish()
    prepare = partial(_storage, data.scaling)
    return data, OnDask(cluster, [cluster.submit(prepare, each) for each in shards])
