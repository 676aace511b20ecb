"""What `stint train SCRIPT.py` becomes: `python -m stint.script FILE PATH [args]`.

It runs FILE as if it lay at PATH, which differs for the copy that `stint submit` keeps.
"""

import os
import signal
import sys
import types
from pathlib import Path

from . import ending, seeds, settings
from .errors import FAILURE, RUN_AGAIN
from .host import STOP_SIGNALS
from .native import core


def _stop(number: int, _: object) -> None:
    """Outside `stint.train`, nothing is to be saved."""
    core.log(1, f"stopped by {signal.Signals(number).name}. Run the same command again to go on")
    raise SystemExit(RUN_AGAIN)


def _run(file: str, path: str) -> None:
    module = types.ModuleType("__main__")
    vars(module).update(__file__=path, __stint_source__=file)
    sys.modules["__main__"] = module
    sys.path[0] = str(Path(path).resolve().parent)
    seeds.seed_all(settings.COMMAND_LINE.get("seed", 0))
    exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))


def main() -> None:
    file, *sys.argv = sys.argv[1:]
    owner = os.getpid()
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, _stop)
        # The script's own workers must not take a signal for a request to stop the run.
        os.register_at_fork(
            after_in_child=lambda: [
                signal.signal(number, signal.SIG_DFL) for number in STOP_SIGNALS
            ]
        )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        _run(file, sys.argv[0])
    except SystemExit as end:
        if os.getpid() != owner:
            raise
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
        code = end.code if isinstance(end.code, int) else FAILURE * (end.code is not None)
        sys.exit(ending.exit_code(code, end))
    except Exception as failure:
        trace = failure.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        ending.end_with(type(failure), failure.with_traceback(trace), trace)


if __name__ == "__main__":
    main()
