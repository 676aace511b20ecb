"""Validation data that lies among the training data is not trained on."""

import numpy as np
import pytest
from runs import Run
from samples import class_files, write_files
from shards import classes, write_shard


def examples(run):
    return tuple(run.records("epoch")[0][f"{side}_examples"] for side in ("train", "val"))


@pytest.mark.parametrize("spelling", ["plain", "dots", "a symlink", "a hard link", "a glob"])
def test_a_validation_file_in_the_training_folder(run, untouched, shards, tmp_path, spelling):
    (folder := tmp_path / "all").mkdir()
    for path in (shards / "train").iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    (held := folder / "held.h5").write_bytes((shards / "val" / "part0.h5").read_bytes())
    (tmp_path / "soft").symlink_to(folder)
    (tmp_path / "hard.h5").hardlink_to(held)
    val = {
        "plain": held,
        "dots": folder / ".." / "all" / "." / "held.h5",
        "a symlink": tmp_path / "soft" / "held.h5",
        "a hard link": tmp_path / "hard.h5",
        "a glob": folder / "h*",
    }[spelling]
    assert "left out" in run.finish(data_path=folder, val_path=val).output
    untouched.check(run)


def test_other_datasets_of_a_training_file_leave_it_in(run, tmp_path):
    held = {f"held_{name}": values for name, values in classes(9, 1).items()}
    write_shard(tmp_path / "all" / "0.h5", **classes(30, 0))
    both = write_shard(tmp_path / "all" / "1.h5", **classes(20, 2), **held)
    run.finish(data_path=both.parent, val_path=both, val_input="held_x", val_target="held_y")
    assert examples(run) == (50, 9)


def test_a_folder_of_validation_images_below_the_training_images(tmp_path):
    write_files(tmp_path / "data" / "val", class_files(6))
    run = Run(tmp_path / "run", data_path=write_files(tmp_path / "data", class_files(15)))
    assert "3 classes" in run.finish(val_path=tmp_path / "data" / "val", epochs=1).output
    assert examples(run) == (15, 6)


def test_training_data_that_is_all_among_the_validation_data(run, tmp_path):
    for number in range(2):
        first = write_shard(tmp_path / "all" / f"{number}.h5", x=np.eye(4), y=np.arange(4))
    run.start(data_path=first, val_path=first.parent).expect_error(2, "among the validation data")
