import pytest

pytest.register_assert_rewrite(
    "jobs", "manual", "runs", "chaos", "cluster", "against_h5py", "following", "one_step", "scripts"
)

from jobs import end_all_jobs  # noqa: E402
from runs import Run, Untouched  # noqa: E402
from shards import write_classes  # noqa: E402


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test():
    yield
    end_all_jobs()


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """211 samples, a prime, in three unequal shards; and 21 to validate."""
    folder = tmp_path_factory.mktemp("shards")
    write_classes(folder / "train", [100, 37, 74], seed=1)
    write_classes(folder / "val", [21], seed=2)
    (folder / "model.yaml").write_text("hidden: [24, 17]\ndropout: 0.2\n")
    return folder


@pytest.fixture(scope="session")
def small(shards):
    """A run of 5 lanes and 11 steps per epoch. Its last step has 11 samples in 3 lanes."""
    return {
        "data_path": shards / "train",
        "val_path": shards / "val",
        "model_config": shards / "model.yaml",
        "batch_size": 4,
        "global_batch_size": 20,
        "threads": 1,
        "epochs": 3,
        "lr": 0.01,
        "log_interval": 1,
    }


@pytest.fixture
def run(tmp_path, small):
    return Run(tmp_path / "run", **small)


@pytest.fixture(scope="session")
def untouched(tmp_path_factory):
    return Untouched(tmp_path_factory.mktemp("untouched"))
