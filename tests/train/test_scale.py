"""What a step sends, counted in the real code. docs/performance.md builds its model on this."""

import collections
import shutil
from pathlib import Path

import pytest
from jobs import Job, mpirun

WEIGHT_BYTES = 4 * 256 * 40
"""Of the model below, with the padding that 2, 4 and 5 ranks all come to."""


def calls_of_a_step(run, ranks, **changes):
    counter = Path(shutil.which("stint")).parents[1] / "tests" / "libmessage_counter.so"
    preload = ["env", f"LD_PRELOAD={counter}", f"COUNT_MESSAGES_IN={run.path.parent}"]
    Job([*mpirun(ranks), *preload, *run.command(**changes)]).expect(0)
    calls = collections.defaultdict(list)
    for line in (run.path.parent / str(ranks - 1)).read_text().splitlines():
        calls[line.split()[0]].append(int(line.split()[1]))
    return calls


@pytest.mark.parametrize(("ranks", "buckets"), [(2, 1), (4, 2), (5, 2)])
def test_a_step_sends_each_other_rank_its_piece_once(run, ranks, buckets):
    (config := run.path.parent / "model.yaml").write_text("hidden: [12, 30]")
    run.settings = {"data_path": "synthetic", "model_config": config, "val_fraction": 0}
    size = WEIGHT_BYTES // buckets
    run.settings |= {"bucket_size": f"{size // 1024}K", "max_steps": 3, "save_time": "1h"}
    calls = calls_of_a_step(run, ranks, threads=1)
    assert calls.keys() == {"send", "allreduce", "allgather", "read"}
    assert calls["send"] == [size // ranks] * (buckets * (ranks - 1))
    assert calls["allgather"] == [size // ranks] * buckets
    assert len(calls["allreduce"]) == 2
    assert sum(calls["allreduce"]) == 64 + 624 * ranks
