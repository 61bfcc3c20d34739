"""The three ways in which the kit speaks to its user: errors, warnings and announcements."""

import warnings


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


class OatlabWarning(UserWarning):
    """The work goes on, but its result may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, OatlabWarning, stacklevel=3)


def announce(message: str) -> None:
    """State a fact that the user should know, such as that a data set is a subset."""
    print(message, flush=True)
