"""The first pass over the data: a census, a pilot, and all the blocks if they fit in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...data_schema.io.sources import Source
from ..families.diffusion.start_values import check_time_unit
from ..runtime.device import Cpu
from . import pilot
from .block import Block, Scaling
from .reader import Piece, Reader
from .storage import Data, Resident, Sample, Streamed
from .summary import Census


@dataclass
class Reading:
    """Of all the input, or of one shard."""

    reader: Reader
    total: int
    """The rows of all the input."""
    census: Census = field(default_factory=Census)
    kept: list[Piece] = field(default_factory=list)
    """Every piece, or none."""
    thinned: list[Block] = field(default_factory=list)
    """The pilot's part of each piece that was not kept."""

    @classmethod
    def of(cls, pieces: Iterable[Piece], reader: Reader, total: int, budget: float) -> Reading:
        reading, held = cls(reader, total), 0
        for piece in _merged(pieces, reader):
            reading.census += piece.census
            reading.kept.append(piece)
            held += piece.block.bytes if piece.block else 0
            if held > budget:
                reading.thinned += reading.thin()
                reading.kept.clear()
        return reading

    @property
    def blocks(self) -> list[Block]:
        return [piece.block for piece in self.kept if piece.block]

    def thin(self) -> list[Block]:
        """The pilot's part of each piece that is kept."""
        size = pilot.pilot_size(self.total, self.reader.batch_rows)
        return [pilot.thinned(p.block, size * p.span / self.total) for p in self.kept if p.block]

    def data(self) -> Data:
        layout, blocks = self.reader.layout, self.blocks
        self.census.check(layout)
        whole = len(blocks) == 1
        block = blocks[0] if whole else pilot.joined(self.thinned + self.thin(), layout.model.step)
        check_time_unit(block, layout)
        scaling = Scaling.of(layout, block)
        return Data(self.census, scaling, scaling.apply(block), whole)


def _merged(pieces: Iterable[Piece], reader: Reader) -> Iterator[Piece]:
    """Neighbours as one, as long as their distinct rows fit one batch."""
    block, census = Piece(None, Census())
    for piece in pieces:
        if block and piece.block and len(block) + len(piece.block) > reader.batch_rows:
            yield Piece(block, census)
            block, census = piece
        elif block and piece.block:
            block = Block.join([block, piece.block]).collapsed(reader.layout.model.step)
            census += piece.census
        else:
            block, census = block or piece.block, census + piece.census
    yield Piece(block, census)


def hold(reading: Reading, device: Cpu) -> tuple[Data, Sample]:
    """Take over the blocks of a reading that kept them, one by one so that none is held twice."""
    data = reading.data()
    if data.whole:
        return data, Resident([data.pilot], device)
    blocks = reading.blocks
    reading.kept.clear()
    for i, block in enumerate(blocks):
        blocks[i] = data.scaling.apply(block)
    return data, Resident(blocks, device)


def gather(source: Source, reader: Reader, device: Cpu) -> tuple[Data, Sample]:
    """Read the rows once. One batch is kept however small the budget."""
    budget = max(reader.budget, reader.batch_rows * reader.row_bytes)
    reading = Reading.of(reader.map(reader.piece, source, device), reader, source.rows, budget)
    if not reading.thinned:
        return hold(reading, device)
    data = reading.data()
    return data, Streamed(source, reader, data.scaling, device)
