import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(shutil.which("stint")).parents[1]


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The CPack archive, unpacked in one place and then moved to another."""
    folder = tmp_path_factory.mktemp("installed")
    pack = ["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder]
    subprocess.run(pack, check=True, capture_output=True)
    (archive,) = folder.glob("*.tar.gz")
    shutil.unpack_archive(archive, folder / "unpacked")
    (top,) = (folder / "unpacked").iterdir()
    return top.rename(folder / "moved here")


@pytest.fixture
def user_path(installed):
    """PATH with the installed program in place of the built one."""
    others = [part for part in os.environ["PATH"].split(":") if Path(part) != BUILD / "bin"]
    return {"PATH": ":".join([str(installed / "bin"), *others])}
