"""Kills Python scripts at seeded random moments, and compares each with an untouched run.

./dev run python tests/support/python_chaos.py --kills 200
"""

import argparse
import collections
import random
import signal
import tempfile
import time
from pathlib import Path

import kinds
from jobs import Job, end_all_jobs, send, wait_until
from runs import Run
from scripts import check_same

STEPS = {"timm_resnet": 250, "padded_gpt2": 400, "streaming": 400}
"""Else 1,500. About twice as many as the launches of 20 kills get through."""


def launch(folder, name, ranks, *flags):
    words = ["--ranks", ranks, "--max-steps", STEPS.get(name, 1500), "--max-failed-launches", 999]
    return Job(["stint", "train", *words, *flags, kinds.__file__, folder, name])


def torment(folder, name, kills, chance):
    done = collections.Counter()
    for _ in range(kills):
        flags = [
            "--save-steps",
            chance.choice([1, 1, 3, 17]),
            "--num-workers",
            chance.choice([0, 1]),
        ]
        job = launch(folder, name, chance.choice([1, 1, 1, 2, 3]), *flags)
        job.wait_for(chance.choice(["building the model", *[" samples/s"] * 5]))
        time.sleep(chance.uniform(0, 0.15))  # The random moment, not a wait for anything.
        own = [process for process in job.processes() if "stint.script" in process.cmdline()]
        ranks = [process for process in own if process.parent() not in own]
        assert ranks, "the run has finished too soon"
        if chance.random() < 0.5:
            job.kill()
            done["kills of the whole job"] += 1
        else:
            send(chance.choice(ranks), signal.SIGKILL)
            wait_until(lambda: not job.processes(), "the other processes to end")  # noqa: B023
            done["kills of one rank"] += 1
    launch(folder, name, 2).expect(0)
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("kinds", nargs="*", default=list(kinds.KINDS))
    given = parser.parse_args()
    total, chance = collections.Counter(), random.Random(given.seed)
    for place, name in enumerate(given.kinds):
        with tempfile.TemporaryDirectory() as top:
            try:
                kills = len(range(place, given.kills, len(given.kinds)))
                total += torment(Path(top, "cut"), name, kills, chance)
                launch(Path(top, "whole"), name, 1).expect(0)
            finally:
                end_all_jobs()
            run = Run(Path(top, "cut", name))
            check_same(run, Run(Path(top, "whole", name)))
            total["resumes that were audited"] += len(run.records("audit"))
            print(
                f"{name}: after {kills} kills, {run.link()} equals the untouched run's", flush=True
            )
    for what, count in sorted(total.items()):
        print(f"{count:5} {what}")


if __name__ == "__main__":
    main()
