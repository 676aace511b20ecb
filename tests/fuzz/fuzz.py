"""Runs libFuzzer under the address and undefined-behaviour sanitizers on Stint's own parsers."""

import argparse
import gzip
import io
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy

ROOT = Path(__file__).parents[2]
OUT = ROOT / "build" / "fuzz"
SOURCES = [
    "tests/fuzz/targets.cpp",
    "tests/support/memory_file_system.cpp",
    *(
        f"src/base/{name}.cpp"
        for name in ("checksum", "json", "phase", "scratch", "tensor_spec", "text")
    ),
    *(f"src/io/{name}.cpp" for name in ("file_system", "input_file", "posix_file_system")),
    "src/io/safetensors.cpp",
    *(f"src/checkpoint/{name}.cpp" for name in ("manifest", "position")),
    *(f"src/sources/common/{name}.cpp" for name in ("array_file", "array_headers", "gzip")),
    *(f"src/sources/images/{name}.cpp" for name in ("image", "jpeg", "listing", "png", "tbl")),
]
LIBRARIES = ["archive", "deflate", "fmt", "jpeg", "lz4", "png", "webp", "xxhash"]


def npy_seeds():
    values = np.arange(12).reshape(2, 3, 2)
    for dtype in ("?", "u1", ">i2", "<u8", "f2", "f8", "S3", ">U2"):
        for array, version in ((values, (1, 0)), (values.T, (2, 0))):
            data = io.BytesIO()
            np.lib.format.write_array(data, array.astype(dtype), version)
            yield data.getvalue()


def idx_seeds():
    for code, width in ((8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)):
        data = struct.pack(">HBB3I", 0, code, 3, 3, 2, 2) + bytes(range(12 * width))
        yield from (data, gzip.compress(data))


def tbl_seeds():
    for path in ROOT.glob("tests/data/tbl/*.tbl"):
        data = bytearray(path.read_bytes())
        yield bytes(data)
        data[40] &= ~4  # Without checksums, which no mutation would get past.
        yield bytes(data)


SEEDS = {
    "tbl": tbl_seeds,
    "npy": npy_seeds,
    "idx": idx_seeds,
    "safetensors": lambda: [
        safetensors.numpy.save({"a": np.ones((2, 3), dtype), "b": np.ones(())}, {"k": "v"})
        for dtype in ("f2", "f4", "f8", "i8")
    ],
    "manifest": lambda: [path.read_bytes() for path in ROOT.glob("tests/**/manifest.json")],
}


def build(pool):
    def ask_gcc(flag):
        return subprocess.check_output(["x86_64-conda-linux-gnu-g++", flag], text=True).strip()

    clang = [
        "clang++-22",
        f"--sysroot={ask_gcc('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask_gcc('-print-libgcc-file-name')).parent}",
        "-fsanitize=fuzzer,address,undefined",
        "-fno-sanitize-recover=all",
    ]

    def compile_one(source):
        target = OUT / f"{Path(source).stem}.o"
        flags = ["-std=c++20", "-O1", "-g1", "-D_GLIBCXX_ASSERTIONS", "-Iinclude", "-Isrc"]
        flags += ["-Itests", "-isystem", f"{sys.base_prefix}/include", "-c", source, "-o", target]
        subprocess.run(["ccache", *clang, *flags], cwd=ROOT, check=True)
        return target

    link = [
        f"-L{sys.base_prefix}/lib",
        f"-Wl,-rpath,{sys.base_prefix}/lib",
        *(f"-l{n}" for n in LIBRARIES),
    ]
    subprocess.run([*clang, *pool.map(compile_one, SOURCES), *link, "-o", OUT / "fuzz"], check=True)


def survives(parser, seconds):
    corpus = OUT / parser
    corpus.mkdir(exist_ok=True)
    for number, data in enumerate(SEEDS[parser]()):
        (corpus / f"seed-{number}").write_bytes(data)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=256"]
    result = subprocess.run(
        [OUT / "fuzz", corpus, *limits, f"-artifact_prefix={corpus}-"],
        env={**os.environ, "FUZZ_PARSER": parser},
        capture_output=True,
        text=True,
        errors="replace",
    )
    lines = result.stderr.splitlines()
    lines = lines[-60:] if result.returncode else [line for line in lines if "done" in line.lower()]
    print(f"{parser}:", *lines, sep="\n  ", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SEEDS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each (default: 600)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SEEDS):
        parser.error(f"no such parser: {', '.join(unknown)}")
    OUT.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        build(pool)
        results = pool.map(lambda name: survives(name, arguments.seconds), arguments.names or SEEDS)
        return 0 if all(list(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
