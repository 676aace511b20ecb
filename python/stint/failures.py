"""What becomes of an exception: the ranks agree on it, and one of them shows it."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch

from . import ending
from .errors import RUN_AGAIN, Error, InputError
from .native import core
from .passing import is_passing
from .trees import pack, unpack

_CURES = {
    "does not have a deterministic implementation": (
        "allow_nondeterministic=True gives up the same bits for it"
    ),
    "fail_on_recompile_limit_hit": (
        "the compiled model has met too many shapes or values, and without compiling it would "
        "give other bits. Pad the batches to a few lengths, or leave out compile"
    ),
}
_own: dict[str, BaseException] = {}
"""This rank's exceptions, by the message that the other ranks were given."""


def explain(exception: BaseException) -> dict[str, Any]:
    """Describes it for the core or for other ranks, and keeps it for `raising_originals`."""
    text = "".join(traceback.format_exception_only(exception)).strip()
    for sign, cure in _CURES.items():
        if sign in text:
            exception = InputError(f"{text.split('. ')[0]}: {cure}")
    if is_passing(exception):
        exception = Error(text[-2000:], RUN_AGAIN)
    if isinstance(exception, Error):
        code, is_agreed, text = exception.code, exception.is_agreed, str(exception)
    else:
        code, is_agreed = 1, False
    lacks_memory = isinstance(exception, torch.OutOfMemoryError)
    if not isinstance(exception, Error) and not lacks_memory:
        text = text[:2000]
        _own[text] = exception
    return {"message": text, "code": code, "is_agreed": is_agreed, "lacks_memory": lacks_memory}


def together(work: Callable[[], object]) -> list[Any]:
    """Collective. Returns each rank's result, or raises on all ranks if one has failed."""
    try:
        own = pack(work())
    except (Exception, SystemExit) as exception:
        if isinstance(exception, Error) and exception.is_agreed:
            raise
        own = b"!" + pack(explain(exception))
    results = core.all_gather(own)
    if ending.ENDED in results:
        raise InputError(
            f"rank {results.index(ending.ENDED)} has ended its script: every rank must make the "
            "same calls of Stint"
        )
    for result in results:
        if result.startswith(b"!"):
            said = unpack(result[1:])
            raise Error(said["message"], said["code"], is_agreed=True)
    return [unpack(result) for result in results]


def _original_of(error: Error) -> BaseException:
    original = next((item for text, item in _own.items() if text in str(error)), None)
    if not error.is_agreed:
        return original or error
    holders = core.all_gather(b"!" if original else b"")
    if original and holders.index(b"!") == ending.rank():
        ending.note_agreed(original)
        return original
    error.is_echo = any(holders)
    return error


def stop(message: str = "") -> NoReturn:
    """Collective. Ends the script so that it is run again."""
    if message and ending.rank() == 0:
        core.log(1, message)
    raise ending.note_agreed(SystemExit(RUN_AGAIN))


@contextmanager
def raising_originals() -> Iterator[None]:
    """Collective. The lowest rank whose own code failed gets its own exception back."""
    try:
        yield
        return
    except Error as error:
        if error.code == RUN_AGAIN and (error.is_agreed or ending.size() == 1):
            stop(str(error))
        found = _original_of(error)
    finally:
        _own.clear()
    raise found from found.__cause__
