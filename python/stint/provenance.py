"""The code that a run computes with. A requeued job imports whatever is there by then."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from .host import script_file


def _hash_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


def describe_code() -> dict[str, str]:
    """The script, the modules beside it, its git commit, and the packages that are imported."""
    found = {}
    script = script_file()
    home = Path(sys.path[0]).absolute()
    if script:
        found["script"] = _hash_of(script)
    if script and shutil.which("git"):
        command = ["git", "-C", str(home), "rev-parse", "--short=12", "HEAD"]
        if commit := subprocess.run(command, capture_output=True, text=True, check=False).stdout:
            found["git commit"] = commit.strip()
    for name, module in sorted(sys.modules.copy().items()):
        package = name.partition(".")[0]
        if package in sys.stdlib_module_names or package.startswith("_") or package == "stint":
            continue
        # Asking a lazy module for an attribute would import it.
        names = getattr(module, "__dict__", {})
        file = str(names.get("__file__"))
        is_own = file.startswith(f"{home}/") and "-packages" not in file and file.endswith(".py")
        if is_own and Path(file).is_file():
            found[f"module {name}"] = _hash_of(Path(file))
        elif name == package and isinstance(names.get("__version__"), str):
            found[f"package {name}"] = str(names["__version__"])
    return found
