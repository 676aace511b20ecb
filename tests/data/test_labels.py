"""Each image gets its own label, and a class keeps its number."""

import json
import os

import numpy as np
import pytest
import torch
from inference import evaluate, start
from jobs import Job
from one_step import check_promise, weights_file
from PIL import Image
from runs import Run
from samples import encode, load, write_files, write_tar
from shards import classes, write_shard
from torch import nn
from zoo import export

pytestmark = pytest.mark.filterwarnings("ignore")


def lit(place):
    """A picture whose only bright pixel is the `place`th."""
    return encode(Image.fromarray(np.eye(12, dtype=np.uint8)[[place]] * 255))


def check_labels(data, expected=lambda place: place, **settings):
    x, y = load(data, **settings)
    assert list(y) == [expected(place) for place in x[:, 0, 0].argmax(1)]


@pytest.fixture
def loose(tmp_path):
    return write_files(tmp_path / "loose", {f"img{n}.png": lit(n) for n in range(12)})


def test_labels_in_an_array_need_an_order_where_two_fit(run, loose, tmp_path):
    np.save(labels := tmp_path / "labels.npy", np.arange(12))
    run.start(data_path=loose, labels=labels).expect_error(2, "--label-order", "img10.png")
    check_labels(loose, labels=labels, label_order="natural")
    np.save(labels, [int(name[3:-4]) for name in sorted(os.listdir(loose))])
    check_labels(loose, labels=labels, label_order="sorted")
    padded = write_files(tmp_path / "padded", {f"{n:02}.png": lit(n) for n in range(12)})
    np.save(labels, np.arange(12))
    check_labels(padded, labels=labels)


TABLES = {
    "plain": ("file,label\n", "img{0}.png,{0}\n"),
    "no titles or extensions": ("", "img{0},{0}\n"),
    "a spreadsheet's": ("\ufeffLabel;File;Note\r\n", '{0}; "loose\\img{0}.png";"a; ""b"""\r\n'),
    "spaces": ("", "loose/img{0}.png {0}\n"),
    "pandas": (",path,target\n", "9{0},/data/loose/img{0}.png,{0}.0\n"),
}


@pytest.mark.parametrize("table", TABLES)
def test_labels_in_a_table_go_by_name(loose, tmp_path, table):
    header, line = TABLES[table]
    text = header + "".join(line.format(n) for n in np.random.default_rng(0).permutation(13))
    (labels := tmp_path / "labels.csv").write_text(text, newline="")
    check_labels(loose, labels=labels)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["file,label", *(f"img{n}.png,1" for n in range(11))], "no label for"),
        (["file,label", "img3.png,2", *(f"img{n}.png,1" for n in range(12))], "several labels"),
        (["file,age,sex", *(f"img{n}.png,1,0" for n in range(12))], "--target"),
        (["file,label", "img0.png,Cat", *(f"img{n}.png,cat" for n in range(1, 12))], "'Cat'"),
        (["file,label", "img0.png,cat.", *(f"img{n}.png,cat" for n in range(1, 12))], "'cat.'"),
    ],
)
def test_a_table_that_leaves_a_doubt(run, loose, tmp_path, lines, said):
    (labels := tmp_path / "labels.csv").write_text("\n".join(lines))
    run.start(data_path=loose, labels=labels).expect_error(2, "labels.csv", said)


def json_label(number):
    return b'{"loss": NaN, "label": %d, "top": -Infinity}' % number


TARS = {
    "labels at the end": {f"s{n // 6}/{n}.png": lit(n) for n in range(12)}
    | {f"s{n // 6}/{n}.json": json_label(n) for n in range(12)},
    "keys with dots": {
        f"scan.v1.{n}.{end}": data
        for n in range(12)
        for end, data in (("png", lit(n)), ("cls", b"%d" % n))
    },
}


@pytest.mark.parametrize("form", TARS)
def test_labels_anywhere_in_a_tar(tmp_path, form):
    check_labels(write_tar(tmp_path / "x.tar", TARS[form]))
    check_labels(write_files(tmp_path / "loose", TARS[form]))


def test_a_tar_for_each_class(run, tmp_path, untouched):
    for kind, name in enumerate(["n014", "n027", "n031"]):
        files = {f"{name}_{n}.png": lit(kind + 3 * (n % 4)) for n in range(20)}
        write_tar(tmp_path / "data" / f"{name}.tar", files)
    check_labels(tmp_path / "data", lambda place: place % 3)
    run.settings.update(data_path=tmp_path / "data", val_path=None)
    check_promise(run, untouched)


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """Bare weights that give each picture the class of its bright pixel."""
    folder = tmp_path_factory.mktemp("oracle")
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 12, bias=False))
    nn.init.eye_(model[1].weight)
    file = export(model, (torch.zeros(2, 3, 1, 12),), folder / "net.pt2")
    return {"model": file, "init_weights": weights_file(model, folder / "w.safetensors")}


def test_bare_weights_on_folders_that_lack_a_class(tmp_path, oracle):
    names = "abcdefghijkl"
    files = {f"{name}/0.png": lit(n) for n, name in enumerate(names) if name != "c"}
    data = write_files(tmp_path, files)
    start("eval", data_path=data, **oracle).expect_error(2, "only 11", "--class-names")
    assert evaluate(data_path=data, class_names=",".join(names), **oracle)["val_accuracy"] == 1


def test_bare_weights_on_numbered_folders(tmp_path, oracle):
    data = write_files(tmp_path, {f"{n}/0.png": lit(n) for n in range(12)})
    start("eval", data_path=data, **oracle).expect_error(2, "--label-order")
    assert evaluate(data_path=data, label_order="natural", **oracle)["val_accuracy"] == 1


def test_numbers_mean_the_folders_that_a_run_trained_on(tmp_path, oracle):
    folders = write_files(tmp_path / "folders", {f"{n + 1}/0.png": lit(n) for n in range(12)})
    run = Run(tmp_path / "run", data_path=folders, model=oracle["model"], val_fraction=0, lr=1)
    run.finish()
    members = {
        f"{n}.{k}": v for n in range(12) for k, v in (("png", lit(n)), ("cls", b"%d" % (n + 1)))
    }
    tar = write_tar(tmp_path / "x.tar", members)
    assert evaluate(run_dir=run.path, data_path=tar)["val_accuracy"] == 1
    rows = write_shard(tmp_path / "x.h5", x=load(tar)[0], y=np.arange(12))
    start("eval", run_dir=run.path, data_path=rows).expect_error(2, "not their places")


def test_validation_that_shares_no_class(run, tmp_path):
    train = write_files(tmp_path / "train", {"cat/0.png": lit(0), "dog/0.png": lit(1)})
    val = write_files(tmp_path / "val", {"0/0.png": lit(0), "1/0.png": lit(1)})
    run.start(data_path=train, val_path=val).expect_error(2, "shares no class", "cat")
    rows = classes(20, 0)
    shifted = write_shard(tmp_path / "shifted.h5", x=rows["x"], y=rows["y"] + 4)
    run.start(val_path=shifted).expect_error(2, "shares no class")


@pytest.mark.parametrize("text", ["ant\r\nbee\r\n", "ant\nbee", "\ufeffant\nbee\n\n"])
def test_a_list_of_classes_as_an_editor_saves_it(tmp_path, text):
    source = write_shard(tmp_path / "x.h5", x=np.eye(2), y=np.array(["bee", "ant"], object))
    for side in ("train", "val"):
        Job(["stint", "pack", source, "-o", tmp_path / side]).expect(0)
    (tmp_path / "val" / "classes.txt").write_text(text, newline="")
    run = Run(tmp_path / "run", data_path=tmp_path / "train", val_path=tmp_path / "val")
    assert "2 classes" in run.finish(dry_run=True).output


def test_labels_and_paths_in_latin_1_keep_their_bytes(run, tmp_path, untouched):
    rows = classes(60, 0)
    names = np.array([name.encode("latin-1") for name in ("blé", "blè", "maïs", "riz")])
    path = tmp_path / os.fsdecode("récolte/été.h5".encode("latin-1"))
    data = write_shard(path, x=rows["x"], y=names[rows["y"]])
    run.settings.update(data_path=data.parent, val_path=None)
    assert "4 classes" in run.stop_after(2, 2).output
    Job(["stint", "train", "--config", run.path / "config.yaml"]).expect(0)
    untouched.check(run)
    assert (
        len(set(json.loads((run.path / "latest/run.json").read_text())["data"]["class_names"])) == 4
    )


def test_several_columns_of_a_csv_file_are_one_vector(run, loose, tmp_path, untouched):
    lines = [f"img{n}.png,{n % 2},x,{int(n > 7)}" for n in reversed(range(12))]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["file,odd,note,late", *lines]))
    own = {"data_path": loose, "labels": labels, "val_path": None}
    run.start(**own, loss="bce").expect_error(2, "several with commas")
    run.start(**own, target="odd,late").expect_error(2, "--loss bce")
    run.start(**own, target="odd,note", loss="bce").expect_error(2, "'x' as the 'note'")
    x, y = load(loose, labels=labels, target="late, odd", real=True)
    assert y.tolist() == [[int(n > 7), n % 2] for n in x[:, 0, 0].argmax(1)]
    run.settings |= own | {"target": "odd,late", "loss": "bce", "epochs": 5}
    run.kill_at("step-000000003", ranks=2)
    run.finish(3)
    untouched.check(run)
