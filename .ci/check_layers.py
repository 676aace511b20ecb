"""Checks that a module includes only those above it, and only its own vendor headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = re.findall(r"^stint_module\((\w+)", (ROOT / "src" / "CMakeLists.txt").read_text(), re.M)
VENDOR_HOMES = {
    r"(torch|ATen|c10|caffe2)/": (
        "src/ops",
        "src/model",
        "src/network",
        "src/engine",
        "include/stint/ops",
        "include/stint/model",
        "include/stint/network",
    ),
    r"oneapi/": ("src/kernels",),
    r"(mpi|nccl)\.h": ("src/comm",),
    r"(cublas|cuda_runtime|nvtx3/)": ("src/device",),
    r"(hdf5|lzf)\.h": ("src/data",),
    r"libdeflate\.h": ("src/data", "src/formats"),
    r"(archive|archive_entry|jpeglib|lz4|png|webp/\w+)\.h$": ("src/formats",),
    r"(spdlog/|xxhash\.h)": ("src/base",),
    r"yaml-cpp/": ("src/config",),
    r"cxxopts": ("src/cli",),
}


def includes(path: Path) -> list[str]:
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.M)


def vendor_includes(path: Path) -> Iterator[str]:
    """Also those that come in through Stint's own headers."""
    for name in includes(path):
        if name.startswith("stint/"):
            yield from vendor_includes(ROOT / "include" / name)
        else:
            yield name


def problems(path: Path) -> Iterator[str]:
    relative = path.relative_to(ROOT).as_posix()
    level = MODULES.index(path.parent.name)
    for name in includes(path):
        if name.startswith("stint/") and MODULES.index(name.split("/")[1]) > level:
            yield f"{relative}: {name} belongs to a module below {path.parent.name}"
    for name in set(vendor_includes(path)):
        for pattern, homes in VENDOR_HOMES.items():
            if re.match(pattern, name) and not relative.startswith(homes):
                yield f"{relative}: {name} belongs in {' or '.join(homes)}"


if __name__ == "__main__":
    paths = [*ROOT.glob("src/*/*.*"), *ROOT.glob("include/stint/*/*.hpp")]
    sys.exit("\n".join(problem for path in paths for problem in problems(path)) or None)
