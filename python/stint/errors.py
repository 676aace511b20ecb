"""Stint's own exceptions, and the exit codes that they lead to."""

FAILURE = 1
BAD_INPUT = 2
RUN_AGAIN = 75


class Error(Exception):
    """If it is not caught, the process prints its message and exits with `code`."""

    def __init__(self, message: str, code: int = FAILURE, is_agreed: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.is_agreed = is_agreed
        """Whether every rank raises at the same point."""
        self.is_echo = False
        """Whether it stands for another rank's exception, which that rank shows."""


class InputError(Error):
    """Settings, data or a model that Stint refuses."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_INPUT)
