"""What the compiler raises when the fault lies in its input."""


class MillinerError(Exception):
    """A fault that the user can mend. The tools print it without a traceback."""

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.message = message
        self.where = where

    def locate(self, where: str) -> None:
        """Say where the fault is, unless a more exact place is already known."""
        if where and not self.where:
            self.where = where
            self.args = (f"{where}: {self.message}",)


class InputError(MillinerError, ValueError):
    """The program, model, file or option is not valid."""


class UnsupportedError(MillinerError, NotImplementedError):
    """The input is valid, but Milliner cannot compile it."""


class ScheduleWarning(UserWarning):
    """Part of a plan was not carried out, or a schedule changes the result."""
