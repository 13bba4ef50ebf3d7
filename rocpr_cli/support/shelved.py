"""Putting values aside in a scratch file, where many small ones would add up past the budget."""

import pickle
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from rocpr_cli.support.scratch import Scratch

Key = TypeVar("Key")
Value = TypeVar("Value")


class Shelved(MutableMapping[Key, Value]):
    """A dict whose values are read back each time that they are looked up."""

    __slots__ = ("_scratch", "_starts")

    def __init__(self, scratch: Scratch, values: Mapping[Key, Value]) -> None:
        self._scratch = scratch
        self._starts: dict[Key, int] = {}
        self.update(values)

    def beside(self, values: Mapping[Key, Value]) -> "Shelved[Key, Value]":
        """Other values, in the same file."""
        return Shelved(self._scratch, values)

    def __setitem__(self, key: Key, value: Value) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._starts[key] = self._scratch.append(len(data).to_bytes(8) + data)

    def __getitem__(self, key: Key) -> Value:
        start = self._starts[key]
        self._scratch.read_into(size := bytearray(8), start)
        self._scratch.read_into(data := bytearray(int.from_bytes(size)), start + 8)
        value: Value = pickle.loads(data)  # only this process can write to the file
        return value

    def __delitem__(self, key: Key) -> None:
        del self._starts[key]

    def __contains__(self, key: object) -> bool:
        return key in self._starts

    def __iter__(self) -> Iterator[Key]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the file, so it gets a plain dict."""
        return dict, (), None, None, iter(self.items())
