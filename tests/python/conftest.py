import os

import pytest
from scripts import Small

os.environ |= {"HF_HUB_OFFLINE": "1", "UCX_MEM_EVENTS": "no"}


@pytest.fixture
def small(tmp_path):
    return Small(tmp_path)
