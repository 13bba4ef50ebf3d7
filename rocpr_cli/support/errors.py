"""Errors that the user can fix, which are shown as a message with no traceback."""


class RocprError(ValueError):
    """Bad usage or bad input."""


class UsageError(RocprError):
    """The options are wrong, whatever the files hold."""


class InputError(RocprError):
    """A file cannot be evaluated as it is. `place` is its line, row or record, if known."""

    def __init__(self, file: str, cause: str, place: str | None = None) -> None:
        super().__init__(file, cause, place)
        self.file, self.cause, self.place = file, cause, place

    def for_dataset(self, name: str) -> "InputError":
        """Return this as an error of the data set `name`, even if another file caused it."""
        return self if self.file in (name, "stdin") else InputError(name, str(self))

    def __str__(self) -> str:
        location = f"{self.file}, {self.place}" if self.place else self.file
        return f"{location}: {self.cause}"
