import pytest
from cluster import SCRIPTS, Cluster, Gate


@pytest.fixture(scope="session")
def _cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("slurm"))
    yield cluster
    cluster.stop()


@pytest.fixture
def slurm(_cluster):
    yield _cluster
    _cluster.clear()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.log"


@pytest.fixture
def sbatch(slurm, run, log):
    def submit(*options, script="train.sbatch", env=None, **changes):
        return slurm.sbatch(
            "-o", log, *options, SCRIPTS / script, *run.command(**changes)[2:], env=env
        )

    return submit
