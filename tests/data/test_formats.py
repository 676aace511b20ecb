"""Types, layouts and filters, value for value against h5py."""

import errno
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
from against_h5py import compare, dump
from jobs import Fault, Job
from shards import write_shard

VALUES = np.random.default_rng(0).integers(0, 100, (37, 6, 11))
FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffled": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "fletcher32": {"fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "blosc": dict(hdf5plugin.Blosc()),
    "zstd": dict(hdf5plugin.Zstd()),
    "lz4": dict(hdf5plugin.LZ4()),
}
TYPES = ["u1", "i1", ">u2", "<i4", ">i8", "<f2", ">f2", ">f4", "<f8"]


@pytest.mark.parametrize("axis", ["first", "last"])
@pytest.mark.parametrize("name", FILTERS)
def test_every_type_under_every_filter(tmp_path, name, axis):
    with h5py.File(tmp_path / "f", "w") as file:
        for dtype in TYPES:
            for chunks in [(5, 6, 11), (16, 4, 3), (37, 1, 11)]:
                values = (VALUES / 8 if "f" in dtype else VALUES).astype(dtype)
                file.create_dataset(
                    f"{chunks}/{dtype}", data=values, chunks=chunks, **FILTERS[name]
                )
    assert len(compare(tmp_path / "f", rows=7, axis=axis)) == 3 * len(TYPES)


def test_fields_strings_links_and_odd_chunks(tmp_path):
    rows = np.zeros(37, [("id", ">i2"), ("pixels", "f4", (6, 11)), ("kind", "S5"), ("on", "?")])
    rows["id"], rows["pixels"], rows["kind"], rows["on"] = (
        range(37),
        VALUES,
        "cat",
        VALUES[:, 0, 0] > 50,
    )
    write_shard(tmp_path / "other.h5", far=VALUES)
    with h5py.File(tmp_path / "f", "w", userblock_size=512) as file:
        file.create_dataset("table", data=rows, compression="lzf", chunks=(8,))
        file.create_dataset("bool", data=VALUES > 50, compression="gzip")
        file["words"] = ["é", "two words", "c"]
        file["soft"] = h5py.SoftLink("/bool")
        file["external"] = h5py.ExternalLink("other.h5", "far")
        file["broken"] = h5py.SoftLink("/nowhere")
        file["scalar"] = 3
        file.create_dataset(
            "sparse", (37, 4), "i4", chunks=(4, 4), compression="gzip", fillvalue=7
        )[8:12] = 1
        mixed = file.create_dataset("mixed", (2, 66), "i8", chunks=(1, 66), compression="gzip")
        mixed.id.write_direct_chunk((0, 0), zlib.compress(VALUES[0].tobytes()))
        # Stored with the filter skipped, though its bytes would also pass for a compressed chunk.
        mixed.id.write_direct_chunk(
            (1, 0), zlib.compress(bytes(528)).ljust(528, b"\0"), filter_mask=1
        )
    assert compare(tmp_path / "f") == {
        *(
            "table:id",
            "table:pixels",
            "table:kind",
            "table:on",
            "bool",
            "words",
            "soft",
            "external",
            "sparse",
            "mixed",
        )
    }


def test_a_chunk_that_fails_its_checksum_is_refused(tmp_path):
    with h5py.File(tmp_path / "f", "w") as file:
        chunk = file.create_dataset("x", data=VALUES, fletcher32=True).id.get_chunk_info(0)
    with (tmp_path / "f").open("r+b") as raw:
        raw.seek(chunk.byte_offset + 3)
        raw.write(b"\x01")
    assert "checksum" in dump(tmp_path / "f", tmp_path).stderr


def test_a_missing_filter_is_named_with_the_cure(run, tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file["y"] = np.zeros(4, int)
        file.create_dataset(
            "x", (4, 12), "f4", chunks=(4, 12), compression=32900, allow_unknown_filter=True
        )
    run.start(2, data_path=tmp_path / "f.h5").expect_error(
        2, "'x' needs the filter number 32900", "HDF5_PLUGIN_PATH"
    )


def clean(shards, side):
    parts = [h5py.File(path) for path in sorted((shards / side).iterdir())]
    return (np.concatenate([part[name][:] for part in parts]) for name in "xy")


def matlab(x, y):
    return {"X": x.T.astype("f8"), "Y": y.astype("f8")[None, :]}


def table(x, y):
    rows = np.zeros(len(y), [("label", "i1"), ("features", "f4", (12,))])
    rows["label"], rows["features"] = y, x
    return {"events/table": rows}


def words(x, y):
    return {"x": x, "y": np.array(["ant", "bee", "cat", "dog"], object)[y]}


@pytest.mark.parametrize("form", [matlab, table, words])
def test_an_ordinary_file_trains_like_a_clean_one(run, untouched, shards, tmp_path, form):
    train, val = (
        write_shard(tmp_path / side, **form(*clean(shards, side))) for side in ("train", "val")
    )
    run.finish(2, data_path=train, val_path=val)
    untouched.check(run)


def test_training_and_validation_data_in_one_file(run, untouched, shards, tmp_path):
    both = {
        f"{side}/{name}": values
        for side in ("train", "val")
        for name, values in zip("xy", clean(shards, side), strict=True)
    }
    names = {"input": "train/x", "target": "train/y", "val_input": "val/x", "val_target": "val/y"}
    run.finish(data_path=write_shard(tmp_path / "all.nc", **both), val_path=None, **names)
    untouched.check(run)


def test_shards_open_where_file_locks_fail(run, untouched):
    run.finish(2, fault=Fault(".h5", "flock", error=errno.ENOLCK))
    untouched.check(run)


def test_an_inventory_tells_of_a_missing_shard(tmp_path):
    write_shard(tmp_path / "a b.h5", x=np.eye(3), y=range(3))
    (tmp_path / "inventory.txt").write_bytes(b"\xef\xbb\xbfTotal positions: 3\r\n\r\n3 a b.h5\r\n")
    Job(["stint", "inspect", tmp_path]).expect(0)
    with (tmp_path / "inventory.txt").open("a") as file:
        file.write("5 lost.h5\n")
    Job(["stint", "inspect", tmp_path]).expect_error(2, "lists lost.h5, which is missing")
