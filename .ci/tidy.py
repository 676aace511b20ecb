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
    """The compiler's flags, less its input and output."""
    compiler, *rest = shlex.split(command)
    flags, words = [], iter(rest)
    for word in words:
        if word in ("-o", "-c"):
            next(words)
        elif word != "-Werror":
            flags.append(word)
    return flags + toolchain_flags(compiler)


def own_inputs(entry: dict[str, str]) -> set[Path]:
    """The project's files that a compilation has read. Empty if it has not been built."""
    build = Path(entry["directory"])
    target = os.path.relpath(build / entry["output"], build)
    listed = output_of("ninja", "-C", str(build), "-t", "deps", target).splitlines()[1:]
    read = {Path(os.path.normpath(build / line.strip())) for line in listed if line.strip()}
    return {path for path in read if path.is_relative_to(ROOT) and not path.is_relative_to(build)}


def fingerprint(entry: dict[str, str], flags: list[str]) -> str:
    """Covers the project's files that it reads. The flags name the pinned environment."""
    own = own_inputs(entry)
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
        f"--config-file={ROOT / '.clang-tidy'}",
        f"--header-filter={ROOT}/(benchmarks|examples|include|python|src|tests)/.*",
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
    unchecked = {
        path
        for top in ("benchmarks", "examples", "python", "src", "tests")
        for path in (ROOT / top).rglob("*.cpp")
    }
    sources = []
    # From the CUDA build, only the groups of files that the other does not cover.
    for build in ("build", "build-cuda"):
        for entry in json.loads((ROOT / build / "compile_commands.json").read_text()):
            if covered := own_inputs(entry) & unchecked:
                unchecked -= covered
                sources.append(entry)
    if unchecked:
        sys.exit(f"no build has compiled {', '.join(sorted(map(str, unchecked)))}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, sources))) else 1


if __name__ == "__main__":
    sys.exit(main())
