"""Starts MPI, and ends the process with the right code, however the script ends."""

import atexit
import contextlib
import os
import signal
import sys
import time
from types import TracebackType
from typing import TypeVar

from .errors import FAILURE, RUN_AGAIN, Error, InputError
from .host import STOP_SIGNALS
from .native import core
from .passing import is_passing
from .settings import COMMAND_LINE

ENDED = b"."
"""What a rank says to the others once its script has ended."""
Failure = TypeVar("Failure", bound=BaseException)
_ranks: tuple[int, int] | None = None
_agreed: list[BaseException] = []
_outer_hook = sys.excepthook


def rank() -> int:
    return (_ranks or core.launcher())[0]


def size() -> int:
    return (_ranks or core.launcher())[1]


def start() -> None:
    """Collective. Only the first call does anything."""
    global _ranks, _outer_hook
    if _ranks:
        return
    _outer_hook, sys.excepthook = sys.excepthook, end_with
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if "TORCHELASTIC_RUN_ID" in os.environ and processes > 1:
        raise InputError(
            f"torchrun would train {processes} separate copies. Run `stint train --ranks "
            f"{processes} {sys.argv[0]}`, or start Python with mpirun or srun"
        )
    core.log_through_python("ipykernel" in sys.modules)
    _ranks = core.start()
    atexit.register(_finish, os.getpid())


def _finish(owner: int) -> None:
    if os.getpid() == owner:
        flush()
        # A rank that still calls for the others learns that this one has ended.
        while any(word != ENDED for word in core.all_gather(ENDED)):
            pass
        core.finish()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def note_agreed(failure: Failure) -> Failure:
    """Marks one that the other ranks know of, so that all can end in order."""
    _agreed[:] = [failure]
    return failure


def exit_code(code: int, failure: BaseException | None) -> int:
    """What to exit with. If other ranks may be waiting for this one, it ends them all instead."""
    is_agreed = failure in _agreed or (isinstance(failure, Error) and failure.is_agreed)
    # A launcher ends the others when one rank exits, and must not get their codes in place of this.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    is_orderly = code == 0 or is_agreed or size() == 1
    is_unclear = code == FAILURE if is_orderly else code < RUN_AGAIN
    if COMMAND_LINE and is_unclear and "SLURM_JOB_ID" in os.environ:
        # srun exits 1 for its own failures too, and with the code of any rank that it has ended.
        given = {"model": "python", "run-dir": COMMAND_LINE.get("run-dir")}
        core.record_lasting_failure([("", given)], f"the script exited {code}; see its log")
    if is_orderly:
        return core.hand_over_exit_code(code, rank() == 0 and code != 0)
    core.hand_over_exit_code(code, True)
    flush()
    if _ranks:
        core.abort(code)
    return code


def end_with(
    kind: type[BaseException], failure: BaseException, trace: TracebackType | None
) -> None:
    """The hook for exceptions that nothing has caught."""
    is_own = isinstance(failure, Error)
    is_agreed = isinstance(failure, Error) and failure.is_agreed
    if rank() > 0 and not is_agreed and failure not in _agreed:
        # If rank 0 fails alike, it ends this one meanwhile, and the error is shown once.
        time.sleep(3)
    if not is_own:
        _outer_hook(kind, failure, trace)
    elif not getattr(failure, "is_echo", False) and (rank() == 0 or not is_agreed):
        core.log(2, str(failure))
    if not hasattr(sys, "ps1") and not sys.flags.interactive:
        usual = RUN_AGAIN if is_passing(failure) else FAILURE
        sys.exit(exit_code(failure.code if isinstance(failure, Error) else usual, failure))
