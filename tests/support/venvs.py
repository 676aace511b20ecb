"""A new venv with wheels in it, and nothing else in the environment."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from jobs import Job

SITE = Path(sysconfig.get_path("platlib"))


class Venv:
    def __init__(self, folder, wheels, with_torch=True):
        self.folder = folder
        self.stint = folder / "bin" / "stint"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"]
        subprocess.run([*pip, "--quiet", "--no-index", "--no-deps", *wheels], check=True)
        (self.site,) = folder.glob("lib/python*/site-packages")
        if with_torch:
            # PyPI's own files, without gigabytes of copying.
            for name in ("torch", "nvidia"):
                (self.site / name).symlink_to(SITE / name)

    def start(self, *words, env=()):
        return Job(["env", "-i", *env, self.stint, *words], cwd=self.folder)
