"""Runs clang-tidy on every compiled file, except those that passed with the same inputs before."""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ["STINT_CACHE"]) / "tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def toolchain_flags(compiler: str) -> list[str]:
    """Points clang at the compiler's own standard library."""
    sysroot = output_of(compiler, "-print-sysroot").strip()
    install = Path(output_of(compiler, "-print-libgcc-file-name").strip()).parent
    return [f"--sysroot={sysroot}", f"--gcc-install-dir={install}"]


def clang_flags(command: str) -> list[str]:
    """The compiler's flags, less outputs and the precompiled header, which clang cannot read."""
    compiler, *rest = shlex.split(command)
    flags, words = [], iter(rest)
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word not in ("-Winvalid-pch", "-Werror"):
            flags.append(word)
    return flags + toolchain_flags(compiler)


def fingerprint(entry: dict[str, str], flags: list[str]) -> str:
    """Covers the project's files that it reads. The flags name the pinned environment."""
    target = os.path.relpath(BUILD / entry["output"], BUILD)
    listed = output_of("ninja", "-C", str(BUILD), "-t", "deps", target).splitlines()[1:]
    read = {Path(os.path.normpath(BUILD / line.strip())) for line in listed if line.strip()}
    own = {path for path in read if path.is_relative_to(ROOT) and not path.is_relative_to(BUILD)}
    if Path(entry["file"]) not in own:
        sys.exit(f"the build does not know what {entry['file']} includes: run ./dev build")
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for path in sorted(own | {ROOT / ".clang-tidy"}):
        digest.update(str(path.relative_to(ROOT)).encode() + path.read_bytes())
    return digest.hexdigest()


def passes(entry: dict[str, str]) -> bool:
    flags = clang_flags(entry["command"])
    stamp = PASSED / fingerprint(entry, flags)
    if stamp.exists():
        return True
    command = [
        "clang-tidy",
        "--quiet",
        f"--header-filter={ROOT}/(include|src|tests)/.*",
        entry["file"],
    ]
    result = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    sources = [entry for entry in entries if not Path(entry["file"]).is_relative_to(BUILD)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, sources))) else 1


if __name__ == "__main__":
    sys.exit(main())
