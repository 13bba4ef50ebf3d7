"""Read NumPy's `.npy` and `.npz` files a block of rows at a time, never unpickling anything."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from math import prod
from tokenize import TokenError
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Array, Arrow
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import (
    Block,
    Chunk,
    ColumnRequest,
    RowNumbering,
    block_rows,
    rows_for_text,
)
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


class StoredArray(NamedTuple):
    """One array in a file: what its header says, and where its values start."""

    name: str
    source: Source
    shape: tuple[int, ...]
    is_fortran_order: bool  # column-major
    dtype: np.dtype[Any]
    start: int  # the byte offset of the first value

    @classmethod
    def from_header(cls, name: str, source: Source, size: int) -> "StoredArray":
        """Read an array's header, and check it against the file's `size` in bytes."""
        with source.open() as stream:
            try:
                version, _ = npy_format.read_magic(stream)
                if version == 1:
                    shape, is_fortran_order, dtype = npy_format.read_array_header_1_0(stream)
                else:
                    shape, is_fortran_order, dtype = npy_format.read_array_header_2_0(stream)
                if version == 3 and dtype.names:  # its header is UTF-8, and was read as Latin-1
                    dtype.names = tuple(field.encode("latin-1").decode() for field in dtype.names)
            except (ValueError, SyntaxError, TypeError, TokenError) as error:
                raise source.damaged_error(error) from None
            stored = cls(name, source, shape, is_fortran_order, dtype, stream.tell())
        if not stored.dtype.hasobject:
            stored._check_size(size)
        return stored

    def _check_size(self, size: int) -> None:
        expected = self.start + prod(self.shape) * self.dtype.itemsize
        if size < expected or min(self.shape, default=0) < 0:
            cause = (
                f"the file is cut off: shape {self.shape} takes {expected:,} bytes, not {size:,}"
            )
            raise InputError(self.source.title, cause)
        if size > expected:
            cause = "more follows the array, as when several are saved to one file; join them first"
            raise InputError(self.source.title, cause)

    @property
    def width(self) -> int:
        """The number of values in each row."""
        return prod(self.shape[1:])

    @property
    def field_dtypes(self) -> list[np.dtype[Any]]:
        """The type of each field of a record array, or else the array's one type."""
        return [self.dtype[name] for name in self.dtype.names or ()] or [self.dtype]

    @property
    def text_bytes(self) -> int:
        """The bytes of text in each row. NumPy pads every string to the length of the longest."""
        texts = (dtype for dtype in self.field_dtypes if dtype.base.kind in "SU")
        return self.width * sum(dtype.itemsize for dtype in texts)

    @property
    def fault(self) -> str | None:
        """The reason why the array cannot be a column, or None if it can."""
        if self.dtype.hasobject:
            return "holds Python objects, which rocpr will not unpickle; save numbers or strings"
        if len(self.shape) not in (1, 2):
            return f"has {len(self.shape)} dimensions, {self.shape}; save a vector or a matrix"
        if not 0 < self.width <= limits.COLUMNS:
            return f"has {self.width:,} columns; the limit is {limits.COLUMNS:,}"
        dtypes = self.field_dtypes
        if any(dtype.base.kind in "cV" or not dtype.itemsize or dtype.ndim > 1 for dtype in dtypes):
            return f"is of the type {self.dtype}, which holds no labels or scores"
        return "is a matrix of records" if self.dtype.names and len(self.shape) > 1 else None

    def read(self, stream: IO[bytes], first: int, rows: int) -> Array:
        """Return `rows` rows from index `first`, with shape (rows, width)."""
        if not self.is_fortran_order:
            return self._read_values(stream, first * self.width, rows * self.width).reshape(
                rows, -1
            )
        column_starts = (first + column * self.shape[0] for column in range(self.width))
        return np.stack([self._read_values(stream, start, rows) for start in column_starts], axis=1)

    def _read_values(self, stream: IO[bytes], first: int, count: int) -> Array:
        """Return `count` consecutive values from flat index `first`."""
        stream.seek(self.start + first * self.dtype.itemsize)
        data = stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise InputError(self.source.title, "the file is cut off")
        return np.frombuffer(data, self.dtype)


class NumpyTable(Table):
    """A `.npy` file, or the arrays of an `.npz` archive side by side.

    A vector is a column, a matrix is a column of lists, and each field of a record array is a
    column.
    """

    def __init__(self, source: Source, settings: Settings, is_archive: bool) -> None:
        super().__init__(source.name, source.title, settings.decimal)
        source.make_seekable()
        if is_archive:
            stored = self._select_arrays(_archive_arrays(source), settings)
        else:
            stored = [StoredArray.from_header("score", source, source.size)]
            if fault := stored[0].fault:
                raise InputError(self.title, f"the array {fault}")
            self.is_bare_array = not stored[0].dtype.names
        for array in stored:
            if array.is_fortran_order:  # reading a row takes a seek for each column
                array.source.make_seekable()
        # For each column: its array, and its record field or matrix column (None for all of it).
        self._fields: list[tuple[StoredArray, str | int | None]]
        self._fields = [(array, field) for array in stored for field in array.dtype.names or [None]]
        names = [str(field or array.name) for array, field in self._fields]
        is_by_position = (settings.label or "").isdecimal() and settings.truth is None
        if self.is_bare_array and is_by_position and stored[0].width > 1:
            # --label gives a position, so treat the matrix as a table, such as np.c_[y, p].
            self._fields = [(stored[0], index) for index in range(stored[0].width)]
            names = [""] * stored[0].width
            self.is_bare_array = self.has_header = False
        self.name_columns(names)
        self.is_picklable = all(array.source.is_picklable for array in stored)
        self.size = stored[0].shape[0] if stored else 0
        self.rows = range(self.size)
        self.is_fully_sampled = self.size <= SAMPLE_ROWS
        self.sample = {name: [] for name in self.columns}
        for cells in self._read_blocks(self.columns, self.rows[:SAMPLE_ROWS], SAMPLE_ROWS):
            self.sample = {name: arrays.texts_of(array) for name, array in cells.items()}

    def _select_arrays(self, members: list[StoredArray], settings: Settings) -> list[StoredArray]:
        """Return the archive's arrays that form the table, raising if they cannot.

        If an option names an array, then any unnamed one that is unusable or of another length is
        left out instead.
        """
        requested = {name.partition("[")[0] for name in settings.column_names}
        named = [member for member in members if member.name in requested]
        if named:
            rows = named[0].shape[:1]
            members = [
                member
                for member in members
                if member.name in requested or (not member.fault and member.shape[:1] == rows)
            ]
        remedy = "" if named or len(members) < 2 else ", or name the arrays to use with -l and -s"
        for member in members:
            if fault := member.fault:
                raise InputError(self.title, f"the array {quote(member.name)} {fault}{remedy}")
        if len({member.shape[0] for member in members}) > 1:
            lengths = listing(f"{member.name} has {member.shape[0]:,}" for member in members)
            cause = f"the arrays differ in length: {lengths}; save as many of each{remedy}"
            raise InputError(self.title, cause)
        return members

    def _read_blocks(
        self, columns: Sequence[str], rows: range, step: int
    ) -> Iterator[dict[str, Arrow]]:
        """Yield the cells of `columns` for the range `rows`, `step` rows at a time."""
        fields = {name: self._fields[self.positions[name]] for name in columns}
        with ExitStack() as stack:
            streams = {name: stack.enter_context(fields[name][0].source.open()) for name in columns}
            for first in rows[::step]:
                cells = {}
                for name, (array, field) in fields.items():
                    values = array.read(streams[name], first, min(step, rows.stop - first))
                    if field is not None:
                        values = values[field] if isinstance(field, str) else values[:, field]
                    if values.dtype.kind == "U" and _has_invalid_code_point(values):
                        raise array.source.damaged_error(ValueError("its text is not Unicode"))
                    cells[name] = _to_arrow(values)
                yield cells

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        stored = [self._fields[self.positions[name]][0] for name in request.columns]
        step = rows_for_text(
            block_rows(sum(array.width for array in stored)),
            max((array.text_bytes for array in stored), default=0),
        )
        blocks = self._read_blocks(request.columns, self.rows, step)
        for cells, first in zip(blocks, self.rows[::step], strict=True):
            rows = min(step, self.rows.stop - first)
            yield Chunk(partial(Block, self, rows, cells, RowNumbering("row", first).place), rows)

    def parts(self, size: int) -> Sequence[Table]:
        if any(array.source.codec for array, _ in self._fields):
            return [self]
        step = max(size // sum(array.width * 8 for array, _ in self._fields), 1)
        parts = []
        for first in self.rows[::step]:
            part = copy(self)
            part.rows = self.rows[first : first + step]
            part.size = len(part.rows)
            parts.append(part)
        return parts


def _archive_arrays(source: Source) -> list[StoredArray]:
    """Return the arrays of an `.npz` archive, except scalars."""
    with source.open() as stream:
        files = ZipFile(stream).infolist()
    members = [
        StoredArray.from_header(
            file.filename.removesuffix(".npy"), source.member(file.filename), file.file_size
        )
        for file in files
    ]
    return [member for member in members if member.shape or member.dtype.hasobject]


def _to_arrow(matrix: Array) -> Arrow:
    """Convert rows of values to one Arrow column, of lists if a row has several values."""
    values = matrix.ravel()
    if values.dtype.kind not in "biuf":
        flat = arrays.from_texts([arrays.text_of(value) for value in values.tolist()])
    elif values.dtype.kind == "f" and values.itemsize > 8:
        flat = arrays.from_numpy(values.astype(np.float64))
    else:
        flat = arrays.from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))
    width = values.size // len(matrix)
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _has_invalid_code_point(texts: Array) -> bool:
    """Return whether an array of strings holds an invalid code point, as a damaged file may."""
    code_points = np.frombuffer(texts.tobytes(), f"{texts.dtype.str[0]}u4")
    return bool(code_points.max(initial=0) > sys.maxunicode)
