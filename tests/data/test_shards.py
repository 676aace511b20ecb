"""HDF5 shards: what is read, and what is refused."""

import shutil

import h5py
import numpy as np
import psutil
import pytest
from runs import Run
from shards import classes, write_classes, write_shard


def test_the_same_values_train_alike_however_they_are_stored(run, untouched, shards, tmp_path):
    forms = [
        ("s2.hdf5", ">f8", "u1", {"compression": "gzip", "shuffle": True, "chunks": (7, 5)}),
        ("s10", "<f4", ">f4", {"fletcher32": True}),
        ("s100.h5", ">f4", ">i2", {}),
    ]
    (tmp_path / "data").mkdir()
    for number, (name, inputs, labels, layout) in enumerate(forms):
        with (
            h5py.File(shards / "train" / f"part{number}.h5") as clean,
            h5py.File(tmp_path / "data" / name, "w") as file,
        ):
            file.create_dataset("g/x", data=clean["x"][:].astype(inputs), **layout)
            file["g/y"] = clean["y"][:].astype(labels).reshape(-1, 1)
    write_shard(
        tmp_path / "data" / "s3.h5",
        **{"g/x": np.zeros((0, 12), "f4"), "g/y": np.zeros((0, 1), "i8")},
    )
    (tmp_path / "data" / "README.txt").write_text("not a shard")
    run.finish(2, data_path=tmp_path / "data", val_input="x", val_target="/y")
    untouched.check(run)


def test_the_validation_split_follows_its_seed_and_never_overlaps_training(tmp_path):
    # Each sample has a feature and a class of its own, so only training on it can get it right.
    write_shard(tmp_path / "data.h5", x=np.eye(50, dtype="f4"), y=np.arange(50))
    (tmp_path / "linear.yaml").write_text("hidden: []")
    weights = set()
    for seed in (1, 2):
        run = Run(
            tmp_path / str(seed),
            data_path=tmp_path / "data.h5",
            model_config=tmp_path / "linear.yaml",
        )
        run.finish(2, lr=0.3, split_seed=seed, batch_size=8)
        last = run.records("epoch")[-1]
        assert (last["train_examples"], last["val_examples"]) == (40, 10)
        assert (last["train_accuracy"], last["val_accuracy"]) == (1, 0)
        weights.add(run.weights())
    assert len(weights) == 2


def test_data_is_held_once_per_node(tmp_path):
    for number in range(3):
        write_shard(
            tmp_path / "data" / f"{number}.h5", x=np.ones((4096, 8192), "u1"), y=np.arange(4096) % 2
        )
    (tmp_path / "linear.yaml").write_text("hidden: []")
    run = Run(
        tmp_path / "run",
        data_path=tmp_path / "data",
        model_config=tmp_path / "linear.yaml",
        threads=1,
    )
    job = run.start_endless(3)
    job.wait_for("epoch 2 ")
    ranks = job.ranks()
    for rank in ranks:
        rank.suspend()
    maps = [
        m
        for rank in ranks
        for m in psutil.Process(rank.pid).memory_maps()
        if "stint-data" in m.path
    ]
    data = 3 * 4096 * 8192
    assert sum(m.rss for m in maps) > 1.5 * data
    assert sum(m.pss for m in maps) == pytest.approx(data, rel=0.02)


def replace(path, **changes):
    write_shard(path, **{**classes(37, 0), **changes})


def set_label(path, value):
    labels = np.zeros(37)
    labels[17] = value
    replace(path, y=labels)


def corrupt_a_chunk(path):
    with h5py.File(path, "w") as file:
        file["y"] = np.zeros(37, int)
        chunk = file.create_dataset(
            "x", data=classes(37, 0)["x"], compression="gzip"
        ).id.get_chunk_info(0)
    with path.open("r+b") as raw:
        raw.seek(chunk.byte_offset + 20)
        raw.write(bytes(50))


BAD_SHARDS = {
    "truncated": (lambda p: p.write_bytes(p.read_bytes()[:1000]), ["truncated"]),
    "empty file": (lambda p: p.write_bytes(b""), ["not an HDF5 file"]),
    "lfs pointer": (
        lambda p: p.write_text("version https://git-lfs.github.com/spec/v1\n"),
        ["git lfs pull"],
    ),
    "corrupt chunk": (corrupt_a_chunk, ["rows 0 to 36", "dataset 'x'"]),
    "other shape": (lambda p: replace(p, x=np.zeros((37, 13), "f4")), ["(13)", "(12)"]),
    "other scale": (lambda p: replace(p, x=np.zeros((37, 12), "u1")), ["uint8", "float32"]),
    "fewer labels": (lambda p: replace(p, y=np.zeros(36, int)), ["37 rows", "36"]),
    "no labels": (lambda p: write_shard(p, x=np.zeros((37, 12))), ["no dataset 'y'"]),
    "negative label": (lambda p: set_label(p, -1), ["row 17", "'y'", "-1"]),
    "label too large": (lambda p: set_label(p, 4), ["row 17", "0 to 3"]),
    "fractional label": (lambda p: set_label(p, 0.5), ["row 17", "--loss mse"]),
    "NaN label": (lambda p: set_label(p, np.nan), ["row 17"]),
}


@pytest.mark.parametrize("case", BAD_SHARDS)
def test_a_bad_shard_is_named_once(run, tmp_path, case):
    spoil, said = BAD_SHARDS[case]
    folder = write_classes(tmp_path / "data", [100, 37, 74], seed=1)
    spoil(folder / "part1.h5")
    job = run.start(2, data_path=folder, num_classes=4).expect_error(2, "part1.h5", *said)
    assert "HDF5-DIAG" not in job.output
    assert not run.path.exists()


@pytest.mark.parametrize(
    ("datasets", "said"),
    [
        (
            {"a": np.zeros((5, 2)), "b": np.zeros((5, 2))},
            "--input and --target. It has a (5, 2), b (5, 2)",
        ),
        ({"x": np.zeros((5, 12)), "y": np.zeros((5, 3))}, "one label per sample"),
        ({"x": np.zeros((0, 12)), "y": np.zeros(0)}, "has no rows"),
        ({"x": np.zeros((5, 3)), "y": np.zeros(5)}, "validation rows have float32 (12)"),
    ],
)
def test_data_that_does_not_fit_is_refused(run, tmp_path, datasets, said):
    run.start(data_path=write_shard(tmp_path / "data.h5", **datasets)).expect_error(2, said)


def test_a_virtual_dataset_is_read_and_never_as_zeros(run, untouched, shards, tmp_path):
    folder = shutil.copytree(shards / "train", tmp_path / "parts")
    with h5py.File(folder / "all.h5", "w") as file:
        for name, shape, dtype in (("x", (12,), "f4"), ("y", (), "i8")):
            layout = h5py.VirtualLayout((211, *shape), dtype)
            for number, (first, end) in enumerate([(0, 100), (100, 137), (137, 211)]):
                layout[first:end] = h5py.VirtualSource(
                    f"part{number}.h5", name, (end - first, *shape)
                )
            file.create_virtual_dataset(name, layout)
    run.finish(data_path=folder / "all.h5")
    untouched.check(run)
    (folder / "part1.h5").unlink()
    run.start(data_path=folder / "all.h5").expect_error(2, "'x' in part1.h5, which is missing")


def test_bool_labels_and_a_glob_under_a_folder_with_brackets(tmp_path):
    write_shard(tmp_path / "p[1]{a,b}" / "0.h5", x=np.eye(4), y=np.array([True, False] * 2))
    run = Run(tmp_path / "run", data_path=tmp_path / "p[1]{a,b}" / "*.h5")
    assert "2 classes" in run.finish(dry_run=True).output
