"""Several files read as one table: shards, or one list of scores for each class."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs import arrays
from rocpr_cli.inputs.columns import Sample, find_column, find_scores
from rocpr_cli.inputs.numbers import Style
from rocpr_cli.inputs.table import SAMPLE_ROWS, Block, Chunk, Surprise, Table, Want
from rocpr_cli.spec.errors import InputError, listing, quote
from rocpr_cli.spec.settings import Settings


class Pool(Table):
    """Each shard keeps its own format and number conventions; columns are matched by name."""

    def __init__(self, name: str, shards: Sequence[Table]) -> None:
        super().__init__(name, name, None)
        self.shards = [
            shard for shard in shards if not shard.complete or any(shard.sample.values())
        ]
        if not self.shards:
            raise InputError(name, "no rows in any of the files")
        first = next((shard for shard in self.shards if shard.has_header), self.shards[0])
        self.columns, self.repeated, self.has_header = (
            first.columns,
            first.repeated,
            first.has_header,
        )
        for shard in self.shards:
            if not shard.has_header and len(shard.columns) == len(first.columns):
                shard.rename(first.columns)  # as `split` leaves them
        share = max(10 * SAMPLE_ROWS // len(self.shards), 2)
        alike = [shard for shard in self.shards if set(self.columns) <= set(shard.columns)]
        self.sample = {
            name: [cell for shard in alike for cell in shard.sample[name][:share]]
            for name in self.columns
        }
        self.complete = all(
            shard.complete and len(shard.sample[shard.columns[0]]) <= share for shard in self.shards
        )
        sizes = [shard.size for shard in self.shards]
        self.size = None if None in sizes else sum(filter(None, sizes))
        self.can_travel = all(shard.can_travel for shard in self.shards)
        self.notes = [f"{len(shards):,} files pooled"]

    def check(self, want: Want) -> None:
        for shard in self.shards:
            if absent := [name for name in want.columns if name not in shard.columns]:
                cause = f"no column {quote(absent[0])}, which the first shard has"
                raise InputError(shard.title, f"{cause}; it has {listing(shard.columns)}")

        for name in want.numbers:
            styles = {
                shard.style(name)[1:3]: shard
                for shard in self.shards
                if shard.style(name).percent is not None
            }
            if len(styles) > 1:
                one, other, *_ = styles.values()
                cause = (
                    f"column {quote(name)} holds percentages or lists here or in {one.title},"
                    " but not in both"
                )
                raise InputError(other.title, cause)

    def chunks(self, want: Want) -> Iterator[Chunk]:
        self.check(want)
        for shard in self.shards:
            yield from shard.chunks(want)

    def doubts(self) -> list[str]:
        return [doubt for shard in self.shards for doubt in shard.doubts()]

    def parts(self, size: int) -> Sequence[Table]:
        return [part for shard in self.shards for part in shard.parts(size)]

    def remarks(self, columns: Sequence[str]) -> list[str]:
        remarks = (remark for shard in self.shards for remark in shard.remarks(columns))
        return list(dict.fromkeys((*self.notes, *remarks)))

    def adapt(self, surprise: Surprise) -> bool:
        return any([shard.adapt(surprise) for shard in self.shards])  # noqa: C419


class ClassList(Table):
    """A list of one class's scores, as a table with the columns `label` and `score`."""

    def __init__(self, table: Table, label: str, settings: Settings) -> None:
        super().__init__(table.name, table.title, None)
        if not any(table.sample.values()):
            raise InputError(table.title, "no scores")
        if settings.score:
            scores = [find_column(table, name, "--score") for name in settings.score]
        else:
            scores = [ref.column for ref in find_scores(Sample(table), (), frozenset())]
        if not settings.score and len(scores) > 1:
            raise InputError(table.title, f"choose among {listing(scores)} with --score")
        self._table, self._label = table, label
        self._inner = dict(zip(settings.score or ("score",), scores, strict=True))
        self._inner |= {
            name: name for name in table.columns if name not in (*scores, "label", "score")
        }
        self.columns = ["label", *self._inner]
        self.sample = {name: table.sample[inner] for name, inner in self._inner.items()}
        self.sample["label"] = [label] * len(table.sample[scores[0]])
        self.complete, self.size = table.complete, table.size
        self.can_travel = table.can_travel

    def chunks(self, want: Want) -> Iterator[Chunk]:
        inner = Want._make(tuple(self._inner[n] for n in names if n != "label") for names in want)
        for chunk in self._table.chunks(self._table.at_least_one(inner)):
            yield Chunk(partial(self._labelled, chunk), chunk.size)

    def _labelled(self, chunk: Chunk) -> Block:
        block = chunk.load()
        cells = {
            name: block.cells[inner] for name, inner in self._inner.items() if inner in block.cells
        }
        cells["label"] = pa.DictionaryArray.from_arrays(
            arrays.from_numpy(np.zeros(block.rows, np.int32)), arrays.from_texts([self._label])
        )
        return Block(self, block.rows, cells, block.place)

    def style(self, column: str) -> Style:
        return self._table.style(self._inner[column])

    def remarks(self, columns: Sequence[str]) -> list[str]:
        return self._table.remarks([self._inner[name] for name in columns])

    def adapt(self, surprise: Surprise) -> bool:
        if surprise.kind == "numbers" and surprise.title == self.title:
            surprise = Surprise(surprise.title, surprise.kind, self._inner[surprise.detail])
        return self._table.adapt(surprise)
