"""Kills and signals runs at seeded random moments, and compares each with an untouched run.

./dev run python tests/support/chaos.py --kills 500
"""

import argparse
import collections
import random
import signal
import tempfile
import time
from pathlib import Path

from jobs import ROOT, end_all_jobs, send, wait_until
from runs import ENDLESS, Run, Untouched

KILLS = ["kill all", "kill one rank"]
EVERYTHING = [*KILLS, "kill mpirun", "TERM to mpirun", "USR1 to mpirun", "TERM to one rank"]
KILLS_PER_RUN = 20


def strike(job, how, chance):
    ranks = job.ranks()
    number = {"kill": signal.SIGKILL, "TERM": signal.SIGTERM, "USR1": signal.SIGUSR1}[
        how.split()[0]
    ]
    if how == "kill all" or not ranks:
        job.kill()
    else:
        send(job.process if "mpirun" in how else chance.choice(ranks), number)
        job.wait()


def torment(run, kills, seed, rank_counts, ways):
    """Interrupts the run `kills` times and then finishes it. Returns what was done, counted."""
    chance = random.Random(seed)
    done = collections.Counter()
    for _ in range(kills):
        job = run.start(
            chance.choice(rank_counts),
            epochs=ENDLESS,
            save_steps=chance.choice([1, 1, 3, 17, None]),
            num_workers=chance.choice([0, 2]),
            max_failed_launches=kills + 1,
        )
        mark, longest = chance.choice([("libraries and MPI", 0.1), *[(" samples/s", 0.15)] * 3])
        job.wait_for(mark)
        time.sleep(chance.uniform(0, longest))  # The random moment, not a wait for anything.
        how = chance.choice(ways)
        strike(job, how, chance)
        done[how] += 1
        done[
            f"left a {'validation' if '-val-' in (run.link() or '') else 'training'} checkpoint"
        ] += 1
        assert "damaged" not in job.output
    # Ranks that outlive their mpirun train on, and could pass the limit that is about to be set.
    wait_until(lambda: not job.processes(), "the last orphans")
    run.finish_soon(chance.choice(rank_counts))
    assert not (run.path / "set-aside").exists()
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    total = collections.Counter()
    for first in range(0, arguments.kills, KILLS_PER_RUN):
        seed = arguments.seed + first
        with tempfile.TemporaryDirectory() as folder:
            run = Run(
                Path(folder) / "run",
                config=ROOT / "recipes" / "mlp.yaml",
                global_batch_size=320,
                threads=1,
                seed=seed,
            )
            try:
                kills = min(KILLS_PER_RUN, arguments.kills - first)
                total += torment(run, kills, seed, [1, 2, 3, 4], EVERYTHING)
                Untouched(Path(folder)).check(run)
            finally:
                end_all_jobs()
            print(f"seed {seed}: {run.link()} equals the untouched run's", flush=True)
    for what, count in sorted(total.items()):
        print(f"{count:5} {what}")


if __name__ == "__main__":
    main()
