"""`stint pack`, from each kind of source."""

import gzip
import io
import signal
import struct

import numpy as np
import pytest
from jobs import Fault, Job
from runs import Run
from samples import class_files, load, write_tar
from shards import read_all, write_shard


def pack(folder, *words):
    return Job(["stint", "pack", *words, "-o", folder / "out"])


def packed(folder, *words):
    pack(folder, *words, "--no-shuffle", "--shard-size", "1K").expect(0)
    return read_all(folder / "out", "inputs", "targets")


def npy(array, version=None):
    data = io.BytesIO()
    np.lib.format.write_array(data, array, version)
    return data.getvalue()


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def in_two_gzip_members(array):
    return gzip.compress(idx(array)[:99]) + gzip.compress(idx(array)[99:])


@pytest.mark.parametrize(
    ("write", "dtype"),
    [
        *((npy, dtype) for dtype in ["?", "u1", "i1", ">u2", "<i4", ">i8", "<f2", ">f4", "<f8"]),
        (lambda array: npy(np.asfortranarray(array), (2, 0)), ">i2"),
        *((idx, dtype) for dtype in ["i1", "i2", "i4", "f4", "f8"]),
        (in_two_gzip_members, "u1"),
    ],
)
def test_arrays(tmp_path, write, dtype):
    x = np.random.default_rng(0).normal(0, 40, (70, 2, 3, 4))
    x[0, 0, 0] = [0, 1e-7, -1e-5, 0.1]
    x = (x if "f" in dtype else x.astype(int)).astype(dtype)
    (tmp_path / "x").write_bytes(write(x))
    (tmp_path / "y").write_bytes(write(x[:, 1, 1, 1]))
    inputs, targets = packed(tmp_path, tmp_path / "x", tmp_path / "y", "--num-samples", 67)
    assert inputs.dtype == ("f4" if "f" in dtype else "u1" if dtype == "u1" else "i8")
    np.testing.assert_array_equal(inputs, x[:67].astype(inputs.dtype))
    np.testing.assert_array_equal(targets, inputs[:, 1, 1, 1])


def test_arrays_with_named_classes(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3))
    np.save(tmp_path / "y.npy", np.array(["猫", "é", "🐕"]))
    assert list(packed(tmp_path, tmp_path / "x.npy", "--labels", tmp_path / "y.npy")[1]) == [
        1,
        0,
        2,
    ]
    assert (tmp_path / "out" / "classes.txt").read_text() == "é\n猫\n🐕\n"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (npy(np.eye(3))[:-8], "should have 3 rows of 24 bytes"),
        (npy(np.eye(4)), "has 4 rows"),
        (npy(np.zeros((3, 2), complex)), "'<c16'"),
        (npy(np.zeros((3, 2), object)), "'|O'"),
        (npy(np.zeros(3, "i4,f4")), "fields"),
        (gzip.compress(idx(np.eye(3)))[:-5], "damaged gzip"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "2^29"),
        (b"PK\3\4", "unzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays(tmp_path, data, said):
    (tmp_path / "x.npy").write_bytes(data)
    np.save(tmp_path / "y.npy", np.arange(3))
    pack(tmp_path, tmp_path / "x.npy", tmp_path / "y.npy").expect_error(2, "x.npy", said)


def test_packed_images_train_to_the_same_bytes(tmp_path):
    tar = write_tar(tmp_path / "x.tar", class_files(40, "JPEG"))
    packed(tmp_path, tar)
    runs = [Run(tmp_path / f"{path.name}-run", data_path=path) for path in (tar, tmp_path / "out")]
    for run in runs:
        run.finish(transforms="random-crop:8x8,flip", epochs=2)
    assert runs[0].weights() == runs[1].weights()


def test_images_of_mixed_sizes_and_a_bad_one(tmp_path):
    files = class_files(20, mixed_sizes=True)
    good = write_tar(tmp_path / "good.tar", files)
    bad = write_tar(tmp_path / "bad.tar", {"cat/x.png": b"?", **files})
    text = "resize:16,center-crop:16x16"
    pack(tmp_path, good).expect_error(2, "resize")
    pack(tmp_path, good, "--transforms", "flip").expect_error(2, "stint train")
    pack(tmp_path, bad, "--transforms", text).expect_error(2, "cat/x.png", "--max-bad-images")
    inputs, targets = packed(tmp_path, bad, "--transforms", text, "--max-bad-images", 1)
    expected = load(good, transforms=text)
    np.testing.assert_array_equal(inputs, np.rint(expected[0] * 255))
    np.testing.assert_array_equal(targets, expected[1])


def test_a_mask_is_cropped_with_its_image(tmp_path):
    masks = np.random.default_rng(0).integers(0, 5, (3, 20, 24), np.uint8)
    np.save(tmp_path / "y.npy", masks)
    tar = write_tar(tmp_path / "x.tar", class_files(3))
    targets = packed(
        tmp_path, tar, "--labels", tmp_path / "y.npy", "--transforms", "center-crop:8"
    )[1]
    np.testing.assert_array_equal(targets, masks[:, 6:14, 8:16])


def test_sets_that_were_packed_with_other_classes_are_refused(tmp_path):
    for side, names in (("train", ["ant", "cat", "dog"]), ("val", ["cat", "dog", "dog"])):
        source = write_shard(tmp_path / f"{side}.h5", x=np.eye(3), y=np.array(names, object))
        pack(tmp_path / side, source).expect(0)
    run = Run(tmp_path / "run", data_path=tmp_path / "train/out", val_path=tmp_path / "val/out")
    run.start().expect_error(2, "classes.txt")


def test_several_sources(tmp_path):
    paths = [write_shard(tmp_path / f"{n}.h5", x=np.eye(2) * n, y=[n, n]) for n in (10, 9)]
    assert list(packed(tmp_path, *paths)[1]) == [9, 9, 10, 10]
    tar = write_tar(tmp_path / "x.tar", class_files(3))
    pack(tmp_path / "other", paths[0], tar).expect_error(2, "one format")


def test_pack_keeps_every_row_with_its_label(tmp_path):
    x = np.arange(500 * 6, dtype=">f4").reshape(500, 2, 3)
    names = np.array(["b", "a", "c"], object)[np.arange(500) % 3]
    source = write_shard(tmp_path / "in.h5", x=x, y=names)
    for folder in ("one", "two"):
        Job(["stint", "pack", source, "-o", tmp_path / folder, "--shard-size", "4K"]).expect(0)
    inputs, targets = read_all(tmp_path / "one", "inputs", "targets")
    rows = inputs[:, 0, 0].astype(int) // 6
    assert sorted(rows) == list(range(500))
    assert abs(np.corrcoef(rows, range(500))[0, 1]) < 0.2
    np.testing.assert_array_equal(inputs, x[rows])
    assert list(np.array((tmp_path / "one" / "classes.txt").read_text().split())[targets]) == list(
        names[rows]
    )
    assert [path.read_bytes() for path in sorted((tmp_path / "one").iterdir())] == [
        path.read_bytes() for path in sorted((tmp_path / "two").iterdir())
    ]
    Job(["stint", "pack", source, "-o", tmp_path / "one"]).expect_error(2, "exists")


@pytest.mark.parametrize(
    ("fault", "code"),
    [(Fault("shard-00001", "write"), 1), (Fault("shard-00001", "fsync", signal=signal.SIGINT), 75)],
    ids=["disk full", "interrupted"],
)
def test_pack_leaves_nothing_half_written(shards, tmp_path, fault, code):
    command = ["stint", "pack", shards / "train", "-o", tmp_path / "out", "--shard-size", "4K"]
    Job([*fault.prefix(), *command]).expect_error(code)
    assert list(tmp_path.iterdir()) == []


def test_pack_refuses_shards_whose_values_one_type_would_not_hold(tmp_path):
    write_shard(tmp_path / "in" / "0.h5", x=np.eye(2), y=np.array([1, 2], "u1"))
    write_shard(tmp_path / "in" / "1.h5", x=np.eye(2), y=np.array([300, 2], "i4"))
    Job(["stint", "pack", tmp_path / "in", "-o", tmp_path / "out"]).expect_error(
        2, "int32", "uint8"
    )
