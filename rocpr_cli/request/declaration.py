"""How an option is declared: as a dataclass field that also describes its flag.

The field's name is the attribute, the library keyword and, with hyphens, the flag and config key.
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
        return flag_of(self.name)

    @property
    def opposite(self) -> str:
        return flag_of(f"no_{self.name}")

    @property
    def spellings(self) -> str:
        return f"{self.flag}/{self.opposite}" if self.has_opposite else self.flag

    @property
    def usage(self) -> str:
        """As in `-l, --label COL`."""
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


def flag_of(name: str) -> str:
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
    """An option that takes a value. It repeats if its default is a tuple."""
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
    """An option that takes no value. If its default is None, `--no-NAME` turns it off."""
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
    panel: Panel, metavar: str, help: str, choices: tuple[str, ...], *, default: T, **more: Any
) -> T:
    """An option that takes one of a few words, which its help lists."""
    help = f"{help}: {', '.join(choices)}."
    read = values.one_of(*choices)
    return option(panel, metavar, help, default=default, read=read, choices=choices, **more)


def options_of(dataclass: type) -> list[Option]:
    """The options that a dataclass declares, each named after its field."""
    return [each.metadata["option"]._replace(name=each.name) for each in fields(dataclass)]


def given_for(dataclass: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that the dataclass declares."""
    return {each.name: options[each.name] for each in fields(dataclass) if each.name in options}
