"""Columns with the same text in every row of a file, such as those of `name=value` folders."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Arrow, from_numpy, from_texts
from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.detect.columns import match_column
from rocpr_cli.inputs.detect.spelling import is_same_name
from rocpr_cli.inputs.files.paths import partitions_of
from rocpr_cli.inputs.tables.block import Block
from rocpr_cli.inputs.tables.table import Derivation, Table
from rocpr_cli.request.settings import Settings


def with_constant(table: Table, name: str, text: str) -> Table:
    first = table.columns[0]  # read to count the rows
    derivation = Derivation((name,), (first,), partial(_repeated, text))
    return table.with_derived(derivation, [[text] * len(table.sample[first])])


def _repeated(text: str, block: Block, _: str) -> list[Arrow]:
    codes = from_numpy(np.zeros(block.rows, np.int32))
    return [pa.DictionaryArray.from_arrays(codes, from_texts([text]))]


def with_partitions(files: Sequence[Table], settings: Settings) -> list[Table]:
    """Each file with those columns of its folders that a flag names, or give a label or model."""
    by_file = [partitions_of(file.name) if "=" in file.name else {} for file in files]
    # A folder such as `target=churn` that holds every file names an experiment, and no class.
    varying = {
        name
        for partitions in by_file
        for name, value in partitions.items()
        if value != by_file[0].get(name, value)
    }
    extended = []
    for file, partitions in zip(files, by_file, strict=True):
        for name, value in partitions.items():
            if file.columns and _is_wanted(name, file, name in varying, settings):
                file = with_constant(file, name, value)
        extended.append(file)
    return extended


def _is_wanted(name: str, file: Table, varies: bool, settings: Settings) -> bool:
    if name in file.columns:
        return False
    typed = (word for word in settings.role_columns if word == name or is_same_name(word, name))
    if any(match_column(file, word) is None for word in typed):
        return True
    has_label = settings.label or any(map(vocabulary.label_rank, file.columns))
    is_label = not has_label and vocabulary.label_rank(name) > 0
    return varies and (is_label or vocabulary.names_a_run(name))
