"""Checks that a module includes only those above it, and only its own vendor headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
CMAKE = (SOURCE / "CMakeLists.txt").read_text()
LISTED = re.findall(r"^ *stint_(module|format)\(([\w/]+)", CMAKE, re.M)
MODULES = [f"sources/{name}" if kind == "format" else name for kind, name in LISTED] + ["app"]
PUBLIC = {"base": "base", "cli": "app/cli", "model": "backends/libtorch/model"}
"""The module of each folder of include/stint."""
VENDOR_HOMES = {
    r"(torch|ATen|c10|caffe2)/": ("backends/libtorch/",),
    r"oneapi/": ("backends/libtorch/kernels",),
    r"(mpi|nccl)\.h": ("comm",),
    r"(cublas|cuda_runtime|nvtx3/)": ("device",),
    r"(hdf5|lzf)\.h": ("sources/hdf5",),
    r"libdeflate\.h": ("sources/",),
    r"(archive|archive_entry|FreeImage|jpeglib|lz4|png|tiffio|webp/\w+)\.h$": ("sources/images",),
    r"(spdlog/|xxhash\.h)": ("base",),
    r"isa-l/": ("metrics", "sources/images"),
    r"yaml-cpp/": ("run",),
    r"cxxopts": ("app/cli",),
}


def module_of(path: Path) -> str:
    if path.is_relative_to(SOURCE):
        return path.parent.relative_to(SOURCE).as_posix()
    return PUBLIC[path.parent.name]


def includes(path: Path) -> Iterator[Path | str]:
    """Stint's own headers as paths, and all others by name."""
    for quote, name in re.findall(r'^#include ([<"])(.+)[>"]', path.read_text(), re.M):
        top = ROOT / "include" if name.startswith("stint/") else SOURCE
        yield top / name if quote == '"' and name.endswith(".hpp") else name


def vendor_includes(path: Path, seen: set[Path]) -> Iterator[str]:
    """Also those that come in through Stint's own headers."""
    for header in includes(path):
        if isinstance(header, str):
            yield header
        elif header not in seen:
            seen.add(header)
            yield from vendor_includes(header, seen)


def problems(path: Path) -> Iterator[str]:
    relative, module = path.relative_to(ROOT), module_of(path)
    for header in includes(path):
        if isinstance(header, Path) and MODULES.index(module_of(header)) > MODULES.index(module):
            yield f"{relative}: {header.name} belongs to {module_of(header)}, below {module}"
    for name in set(vendor_includes(path, set())):
        for pattern, homes in VENDOR_HOMES.items():
            if re.match(pattern, name) and not module.startswith(homes):
                yield f"{relative}: {name} belongs in {' or '.join(homes)}"


if __name__ == "__main__":
    paths = [*SOURCE.rglob("*.[ch]pp"), *SOURCE.rglob("*.cu"), *ROOT.glob("include/stint/*/*.hpp")]
    sys.exit("\n".join(problem for path in paths for problem in problems(path)) or None)
