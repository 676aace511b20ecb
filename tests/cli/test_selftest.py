"""`stint selftest` passes on a sound machine, and each of its checks can fail."""

import errno
import os
import re

import pytest
from cluster import need
from jobs import Fault, Job, mpirun, wrong_library

CHECKS = "ranks matmul kernels exchange directory sync rename link lock promise".split()  # noqa: SIM905


def verdicts(job):
    lines = re.findall(r"^(ok|FAIL|skip) +(\w+) +(.*)", job.output, re.M)
    assert [name for _, name, _ in lines] == CHECKS
    return {name: (verdict, text) for verdict, name, text in lines}


def failures(job):
    return {
        name: text for name, (verdict, text) in verdicts(job.expect(1)).items() if verdict == "FAIL"
    }


def test_it_passes_and_leaves_nothing(tmp_path):
    job = Job(["stint", "selftest", "--ranks", 3, "--run-dir", tmp_path / "new" / "deep"]).expect(0)
    found = verdicts(job)
    assert len(job.output.splitlines()) == len(CHECKS)
    assert {verdict for verdict, _ in found.values()} == {"ok"}
    assert "3 ranks on 1 node" in found["ranks"][1]
    assert re.match(r"(\d+) of Stint's \1 kernels", found["kernels"][1])
    assert re.match(r"(Open MPI|MPICH) .* GB/s", found["exchange"][1])
    assert "stopped on 3 ranks and resumed on 2" in found["promise"][1]
    assert not any(tmp_path.iterdir())


def test_one_rank_says_what_it_cannot_show(tmp_path):
    found = verdicts(Job(["stint", "selftest"], cwd=tmp_path).expect(0))
    assert "It takes 2 ranks" in found["promise"][1]


def test_a_missing_gpu(tmp_path):
    job = Job(["stint", "selftest", "--device", "cuda"], cwd=tmp_path)
    assert "-DSTINT_CUDA=ON" in failures(job)["ranks"]
    assert verdicts(job)["promise"][0] == "skip"


def test_a_wrong_product(tmp_path):
    job = Job(["stint", "selftest"], wrong_library("onednn"), tmp_path)
    assert "Unset ONEDNN_DEFAULT_FPMATH_MODE" in failures(job)["matmul"]


def test_a_network_that_changes_numbers(tmp_path):
    found = failures(Job([*mpirun(2), "stint", "selftest"], wrong_library("mpi"), tmp_path))
    assert found.keys() == {"exchange", "promise"}
    assert "until their network is mended" in found["exchange"]
    assert "other weights than an untouched one" in found["promise"]


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("sync", Fault("rank-1", "fsync", error=errno.ENOSYS, rank=1, times=1)),
        ("rename", Fault("rank-1/committed", "rename", error=errno.EXDEV, rank=1)),
        ("link", Fault("rank-1", "symlink", error=errno.EPERM, rank=1)),
        ("lock", Fault("/.lock", "rename", error=errno.EPERM, rank=0)),
    ],
)
def test_a_file_system_that_refuses(tmp_path, check, fault):
    found = failures(Job([*mpirun(2), *fault.prefix(), "stint", "selftest"], cwd=tmp_path))
    assert found.keys() == {check}
    assert os.strerror(fault.error) in found[check]
    assert "Put --run-dir on" in found[check]
    assert not any(tmp_path.iterdir())


def test_a_directory_that_is_not_shared(tmp_path):
    need(os.geteuid() == 0, "a private mount needs root")
    command = ["stint", "selftest", "--run-dir", tmp_path]
    apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path]
    found = failures(Job([*mpirun(1), *command, ":", "-n", "1", *apart, *command]))
    assert "is not the one that rank 0 sees (on rank 1)" in found["directory"]


def test_flags_of_training_are_refused():
    Job(["stint", "selftest", "--lr", "1"]).expect_error(2, "selftest has no --lr")
