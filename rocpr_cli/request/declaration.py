"""Helpers that declare an option as a dataclass field, with its flag and help as metadata.

The field's name is also the library keyword and, with hyphens, the flag and the config file key.
"""

from collections.abc import Callable, Mapping
from dataclasses import field, fields
from typing import Any, Literal, NamedTuple, TypeVar

from rocpr_cli.request import values

Panel = Literal["Input", "Analysis", "Gates", "Output", "Presentation", "Scale"]
T = TypeVar("T")


class Option(NamedTuple):
    """What the command line, config files and the library know about one option."""

    name: str
    panel: Panel  # its group in --help
    metavar: str  # empty for a switch
    help: str
    read: Callable[[str], object] = str  # converts one value, or raises ValueError
    short: str = ""
    repeats: bool = False
    choices: tuple[str, ...] = ()  # offered by shell completion
    guesses: tuple[str, ...] = ()  # what other tools call it, for "did you mean"
    has_opposite: bool = False  # a switch that also has a --no- form

    @property
    def flag(self) -> str:
        return to_flag(self.name)

    @property
    def opposite(self) -> str:
        """The flag that turns a switch off, such as `--no-header`."""
        return to_flag(f"no_{self.name}")

    @property
    def spellings(self) -> str:
        """The long flag, with its opposite if it has one: `--header/--no-header`."""
        return f"{self.flag}/{self.opposite}" if self.has_opposite else self.flag

    @property
    def usage(self) -> str:
        """The flags and metavar as --help shows them: `-l, --label COL`."""
        flags = ", ".join(filter(None, (self.short, self.spellings)))
        return f"{flags} {self.metavar}".rstrip()

    @property
    def summary(self) -> str:
        """The first sentence of its help."""
        return self.help.partition(". ")[0].removesuffix(".") + "."

    @property
    def is_switch(self) -> bool:
        return not self.metavar

    @property
    def is_path(self) -> bool:
        return self.metavar in ("FILE", "DIR")


def to_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(
    panel: Panel,
    metavar: str,
    help: str,
    *,
    default: T,
    read: Callable[[str], object] = str,
    short: str = "",
    choices: tuple[str, ...] = (),
    guesses: str = "",
) -> T:
    """Return a dataclass field for an option that takes a value.

    The option repeats if its default is a tuple. `guesses` is separated by spaces. `Option`
    describes the other parameters.
    """
    declared = Option(
        name="",
        panel=panel,
        metavar=metavar,
        help=help,
        read=read,
        short=short,
        repeats=isinstance(default, tuple),
        choices=choices,
        guesses=tuple(guesses.split()),
    )
    return field(default=default, metadata={"option": declared})


def switch(panel: Panel, help: str, *, default: T, short: str = "", guesses: str = "") -> T:
    """Return a dataclass field for an on/off flag. A default of None adds `--no-NAME`."""
    declared = Option(
        name="",
        panel=panel,
        metavar="",
        help=help,
        short=short,
        guesses=tuple(guesses.split()),
        has_opposite=default is None,
    )
    return field(default=default, metadata={"option": declared})


def choice(
    panel: Panel,
    metavar: str,
    help: str,
    choices: tuple[str, ...],
    *,
    default: T,
    remark: str = "",
    **keywords: Any,
) -> T:
    """Return a dataclass field for an option that takes one of `choices`, listed in its help."""
    help = f"{help}: {', '.join(choices)}. {remark}".rstrip()
    read = values.one_of(*choices)
    return option(panel, metavar, help, default=default, read=read, choices=choices, **keywords)


def declared_options(dataclass: type) -> list[Option]:
    """Return the options that a dataclass declares, each named after its field."""
    members = (member for member in fields(dataclass) if member.metadata)
    return [member.metadata["option"]._replace(name=member.name) for member in members]


def select_options(dataclass: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `options` that are fields of the dataclass."""
    return {
        member.name: options[member.name] for member in fields(dataclass) if member.name in options
    }
