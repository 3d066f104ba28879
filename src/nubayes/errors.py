"""The errors that users are meant to read."""


class _Message(Exception):
    def _render_traceback_(self) -> list[str]:
        """Give IPython the message to show in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(_Message, ValueError):
    """Bad input. The message names the file, row, column or parameter, and the remedy.

    The command prints it and exits with 2. So does ``nubayes reproduce`` if a notebook raises it.
    A notebook shows the message alone.

    Examples
    --------
    >>> raise InputError("The catalogue has no time windows. Add the columns start and stop.")
    Traceback (most recent call last):
    nubayes.errors.InputError: The catalogue has no time windows. Add the columns start and stop.
    """


class RunError(_Message, RuntimeError):
    """A job failed for a reason other than bad input. The command prints it and exits with 1."""
