"""The flags of the device and of the exchange, on processors."""

import pytest
import torch
from jobs import ROOT, Job, wrong_library
from runs import Run
from safetensors.torch import load_file


@pytest.fixture
def chess(tmp_path):
    """With batch norm and LAMB, in 5 lanes."""
    sizes = {"batch_size": 8, "global_batch_size": 40, "num_samples": 200, "threads": 1}
    return Run(tmp_path / "run", config=ROOT / "recipes" / "chess.yaml", epochs=1, **sizes)


def test_buckets_that_overlap_the_backward_pass_change_no_byte(chess, untouched):
    chess.stop_after(1, 2, bucket_size="16K")
    chess.stop_after(1, 6, bucket_size="100K")
    chess.finish(3, bucket_size="8K")
    untouched.check(chess)


def test_native_reduction_is_close_and_says_what_it_gives_up(run, untouched):
    expected = load_file(untouched.twin_of(run).path / "latest" / "model.safetensors")
    first = run.stop_after(4, 3, reduce="native", bucket_size="1K")
    assert "the library chooses the order of the sum" in first.output
    run.start().expect_error(2, "reduce was native and is ordered")
    assert "ranks under --reduce native was 3 and is 2" in run.finish(2, reduce="native").output
    got = load_file(run.path / "latest" / "model.safetensors")
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)
    assert run.weights() != untouched.twin_of(run).weights()


def test_a_build_without_cuda_says_so(run):
    run.start(2, device="cuda").expect_error(2, "--device cuda", "-DSTINT_CUDA=ON")
    assert not run.path.exists()
    assert "--tf32 has no effect on a CPU" in run.stop_after(1, tf32=True).output


def test_the_libtorch_that_is_loaded_is_recorded(run):
    run.stop_after(1)
    version = torch.__version__.split("+")[0]
    assert f"with libtorch {version}" in (run.path / "latest" / "run.json").read_text()
    output = run.stop_after(1, env=wrong_library("libtorch")).output
    assert "may no longer match an untouched run" in output
    assert "with libtorch 9.9.9" in (run.path / "latest" / "run.json").read_text()


def test_out_of_memory_names_smaller_lanes(tmp_path):
    (tmp_path / "model.yaml").write_text("hidden: [1, 2000000, 1]")
    sizes = {"num_samples": 6003, "val_fraction": 0, "batch_size": 6003, "threads": 1}
    run = Run(
        tmp_path / "run", data_path="synthetic", model_config=tmp_path / "model.yaml", **sizes
    )
    job = Job(["prlimit", f"--as={16 << 30}", *run.command()])
    job.expect_error(1, "out of memory", "--batch-size 2001 --global-batch-size 6003")
