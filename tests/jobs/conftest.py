import pytest
from cluster import Cluster


@pytest.fixture(scope="session")
def _cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("slurm"))
    yield cluster
    cluster.stop()


@pytest.fixture
def slurm(_cluster):
    yield _cluster
    _cluster.clear()
