"""The first pass over the data: a summary, a pilot, and all the blocks if they fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...data_schema.io.sources import Source
from ..model.predictors import Scaling
from ..runtime.device import Device
from . import pilot
from .block import Block
from .reader import BlockReader, Piece
from .storage import InMemory, Storage, Streamed, scaled
from .summary import DataSummary


@dataclass(frozen=True)
class Scanned:
    """What the first pass leaves for the search."""

    summary: DataSummary
    scaling: Scaling
    pilot: Block
    """With scaled covariates. The search starts on it."""
    whole: bool
    """Whether the pilot is all the rows, and not a random part."""


@dataclass
class Scan:
    """Of all the input, or of one shard."""

    reader: BlockReader
    total: int
    """The rows of all the input."""
    summary: DataSummary = field(default_factory=DataSummary)
    kept: list[Piece] = field(default_factory=list)
    """Every piece, or none."""
    thinned: list[Block] = field(default_factory=list)
    """The pilot's part of each piece that was not kept."""

    @classmethod
    def of(cls, pieces: Iterable[Piece], reader: BlockReader, total: int, budget: float) -> "Scan":
        scan, held = cls(reader, total), 0
        for piece in _merged(pieces, reader):
            scan.summary += piece.summary
            scan.kept.append(piece)
            held += piece.block.bytes if piece.block else 0
            if held > budget:
                scan.thinned += scan.thin()
                scan.kept.clear()
        return scan

    @property
    def blocks(self) -> list[Block]:
        return [piece.block for piece in self.kept if piece.block]

    def thin(self) -> list[Block]:
        """The pilot's part of each piece that is kept."""
        size = pilot.pilot_size(self.total, self.reader.batch_rows)
        return [pilot.thinned(p.block, size * p.span / self.total) for p in self.kept if p.block]

    def finish(self) -> Scanned:
        predictor, blocks = self.reader.predictor, self.blocks
        self.summary.require_estimable(predictor)
        whole, step = len(blocks) == 1, predictor.model.step
        block = blocks[0] if whole else pilot.joined(self.thinned + self.thin(), step)
        scaling = Scaling.of(predictor, block.design)
        return Scanned(self.summary, scaling, scaled(block, scaling), whole)


def _merged(pieces: Iterable[Piece], reader: BlockReader) -> Iterator[Piece]:
    """Neighbours as one, as long as their distinct rows fit one batch."""
    block, summary = Piece(None, DataSummary())
    for piece in pieces:
        if block and piece.block and len(block) + len(piece.block) > reader.batch_rows:
            yield Piece(block, summary)
            block, summary = piece
        elif block and piece.block:
            block = Block.join([block, piece.block]).collapsed(reader.predictor.model.step)
            summary += piece.summary
        else:
            block, summary = block or piece.block, summary + piece.summary
    yield Piece(block, summary)


def hold(scan: Scan, device: Device) -> tuple[Scanned, Storage]:
    """Take over the blocks of a scan that kept them, one by one so that none is held twice."""
    data = scan.finish()
    if data.whole:
        return data, InMemory.of([data.pilot], device)
    blocks = scan.blocks
    scan.kept.clear()
    for i, block in enumerate(blocks):
        blocks[i] = scaled(block, data.scaling)
    return data, InMemory.of(blocks, device)


def gather(source: Source, reader: BlockReader, device: Device) -> tuple[Scanned, Storage]:
    """Read the rows once. One batch is kept however small the budget."""
    budget = max(reader.budget, reader.batch_rows * reader.row_bytes)
    scan = Scan.of(reader.map(reader.piece, source, device), reader, source.rows, budget)
    if not scan.thinned:
        return hold(scan, device)
    data = scan.finish()
    return data, Streamed(source, reader, data.scaling, device)
