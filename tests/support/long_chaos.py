"""Interrupts runs of both back ends on three imitated file systems, and compares their bytes.

./dev run python tests/support/long_chaos.py --interruptions 2000
"""

import argparse
import collections
import itertools
import multiprocessing
import shutil
import tempfile
import traceback
from pathlib import Path

from chaos import EVERYTHING, KILLS, torment
from jobs import Storage, end_all_jobs
from runs import Run, Untouched
from shards import write_classes

WAYS = [
    *KILLS * 6,
    *EVERYTHING * 3,
    *["storage fails, and comes back before a kill", "storage fails, and a kill follows"] * 3,
    "freeze one rank",
    "freeze all, and thaw under a successor",
    "cut the link",
]
PER_RUN = 20
SCRIPT = """
import torch, stint
from torch import nn
stint.init()
model = nn.Sequential(nn.Linear(12, 32), nn.BatchNorm1d(32), nn.Dropout(0.2), nn.Linear(32, 4))
loss = lambda model, batch: nn.functional.cross_entropy(model(batch["x"]), batch["y"])
stint.train(model, loss, None, optimizer=torch.optim.AdamW(model.parameters(), 0.01))
"""


def make_run(folder, seed):
    (site := folder / "site").mkdir()
    write_classes(site / "data", [700, 500, 848], seed=seed)
    run = Run(site / "run", data_path=site / "data", val_fraction=0.125, seed=seed, threads=1)
    run.settings |= {"batch_size": 8, "global_batch_size": 40, "log_interval": 5}
    # 10 and 3 have no common factor, so each back end meets each file system.
    if seed % 10 == 6:
        (script := folder / "train.py").write_text(SCRIPT)
        run.settings["script_path"] = script
    else:
        (config := folder / "model.yaml").write_text("hidden: [64, 32]\ndropout: 0.2\n")
        run.settings["model_config"] = config
    run.storage = Storage(Storage.NAMES[seed % 3], site, rate=0.01, seed=seed)
    return run


def one_run(task):
    """Returns what was done, or None if it has failed. Then its folder stays."""
    seed, count = task
    folder = Path(tempfile.mkdtemp(prefix="stint-chaos-"))
    run = make_run(folder, seed)
    is_script = "script_path" in run.settings
    try:
        done = torment(run, count, seed, [1, 1, 2, 3] if is_script else [1, 2, 3, 4], WAYS)
        Untouched(folder).check(run)
        assert all(audit["equal"] for audit in run.records("audit"))
    except Exception:
        print(f"seed {seed} FAILS, in {folder}:\n{traceback.format_exc()}", flush=True)
        return None
    finally:
        end_all_jobs()
    print(f"seed {seed}: {run.link()} equals the untouched run's", flush=True)
    ranks = [start["ranks"] for start in run.records("start")]
    done[f"= {'Python' if is_script else 'libtorch'} on {Storage.NAMES[seed % 3]}"] = count
    done["= resumes on another number of ranks"] = sum(a != b for a, b in itertools.pairwise(ranks))
    done.update({f"~ {rule}": times for rule, times in run.storage.played().items()})
    shutil.rmtree(folder)
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interruptions", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=3, help="runs at a time")
    given = parser.parse_args()
    firsts = range(0, given.interruptions, PER_RUN)
    counts = (min(PER_RUN, given.interruptions - first) for first in firsts)
    with multiprocessing.Pool(given.jobs) as pool:
        results = list(pool.imap_unordered(one_run, enumerate(counts, given.seed)))
    for what, count in sorted(sum(filter(None, results), collections.Counter()).items()):
        print(f"{count:7} {what}")
    if None in results:
        raise SystemExit(f"{results.count(None)} of {len(results)} runs have failed")


if __name__ == "__main__":
    main()
