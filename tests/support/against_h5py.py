"""Compares every array of some HDF5 files, as Stint reads it, with h5py.

./dev run python tests/support/against_h5py.py FILE...
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (gives h5py the filters)
import numpy as np


def dump(path, folder, rows=3, axis="first"):
    program = Path(shutil.which("stint")).parents[1] / "tests" / "dump_array"
    return subprocess.run([program, path, folder, str(rows), axis], capture_output=True, text=True)


def compare(path, rows=3, axis="first"):
    """Returns the names of the arrays, all of which were equal."""
    with tempfile.TemporaryDirectory() as folder, h5py.File(path) as file:
        result = dump(path, folder, rows, axis)
        assert result.returncode == 0, result.stderr
        arrays = [json.loads(line) for line in result.stdout.splitlines()]
        for array in arrays:
            name, _, field = array["name"].partition(":")
            expected = file[name][field] if field else file[name][:]
            assert list(expected.shape) == array["shape"], array["name"]
            values = (np.moveaxis(expected, -1, 0) if axis == "last" else expected).ravel()
            if values.dtype.kind in "SO":
                assert [value.decode() for value in values] == array["texts"]
            else:
                np.testing.assert_array_equal(
                    np.fromfile(array["file"]), values.astype("f8"), array["name"]
                )
    return {array["name"] for array in arrays}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"{argument}: {len(compare(argument, rows=1000))} arrays are equal")
