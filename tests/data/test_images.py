"""Image archives and folders, against Pillow and torchvision."""

import errno
import gzip
import json
import runpy
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from jobs import Fault, Job
from PIL import Image
from runs import Run, flip_byte
from samples import (
    NAMES,
    as_pillow_reads,
    class_files,
    encode,
    load,
    picture,
    write_files,
    write_tar,
)

TBL = Path(__file__).parent / "tbl"
AUGMENT = "random-resized-crop:12x12,flip,color-jitter:0.2:0.2:0.2:0.1,normalize:imagenet"


@pytest.fixture
def run(tmp_path, small):
    return Run(tmp_path / "run", **{**small, "val_path": None, "data_path": tmp_path / "data"})


def test_every_kind_of_image_decodes_as_in_pillow(tmp_path):
    image = picture(0)
    palette = image.convert("P")
    with_alpha = image.copy()
    with_alpha.putalpha(picture(1).convert("L"))
    kinds = [
        encode(image, "JPEG"),
        encode(image, "JPEG", progressive=True, subsampling=0),
        encode(image.convert("L"), "JPEG"),
        encode(Image.merge("CMYK", [*image.split(), picture(1).convert("L")]), "JPEG"),
        encode(image, "JPEG").replace(b"\xff\xdb", b"stray\xff\xdb", 1),
        *(encode(image.convert(mode)) for mode in ("RGB", "L", "LA", "1")),
        encode(palette),
        encode(palette, transparency=3),
        encode(with_alpha),
        encode(image, "WEBP"),
        encode(with_alpha, "WEBP", lossless=True),
        *(encode(image.convert(mode), "BMP") for mode in ("RGB", "P", "L", "1")),
        *(encode(image.convert(mode), "PPM") for mode in ("RGB", "L", "1")),
        *(encode(image.convert(mode), "TIFF") for mode in ("RGB", "L", "1")),
        *(encode(image, "TIFF", compression=c) for c in ("tiff_lzw", "tiff_adobe_deflate")),
        encode(with_alpha, "TIFF"),
        encode(palette, "GIF"),
    ]
    # The name says nothing of the format.
    files = {f"{i // 7}/{i}.JPEG": data for i, data in enumerate(kinds)}
    inputs, _ = load(write_files(tmp_path, files))
    for got, data in zip(inputs, kinds, strict=True):
        np.testing.assert_array_equal(got, as_pillow_reads(data))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_keep_their_precision(tmp_path, kind):
    values = np.arange(600, dtype=np.uint16).reshape(20, 30) ** np.uint16(1 + (kind == "PNG"))
    data = encode(Image.fromarray(values), kind)
    inputs, _ = load(write_files(tmp_path, {"a/0.png": data, "b/0.png": data}))
    np.testing.assert_array_equal(np.rint(inputs[0, 1].astype(float) * 65535), values)


def test_the_16_bit_palette_of_a_tiff_is_within_a_step_of_pillows(tmp_path):
    data = encode(picture(0).convert("P"), "TIFF")
    inputs, _ = load(write_files(tmp_path, {"a/0.tif": data, "b/0.tif": data}))
    np.testing.assert_allclose(inputs[0], as_pillow_reads(data), atol=1.01 / 255)


def in_webdataset(folder, files, label_as):
    with webdataset.ShardWriter(f"{folder}/part-%d.tar", maxcount=3, verbose=0) as writer:
        for number, (name, data) in enumerate(files.items()):
            label = sorted(NAMES).index(name.split("/")[0])
            extra = {"cls": label} if label_as == "cls" else {"json": {"label": label}}
            writer.write({"__key__": f"v1.0/{'é' * 120}{number}", "png": data, **extra})
    return folder


def with_gnu_tar(folder, files):
    write_files(folder / "Dataset", {**files, "cat/._2.png": b"", "README.txt": b"hello"})
    names = [f"./Dataset/{name}" for name in ["README.txt", *files, "cat/._2.png"]]
    subprocess.run(["tar", "-C", folder, "-cf", folder / "no-extension", *names], check=True)
    return folder / "no-extension"


def joined_with_cat(folder, files):
    halves = [dict(list(files.items())[part]) for part in (slice(20), slice(20, None))]
    parts = [write_tar(folder / f"{i}", half).read_bytes() for i, half in enumerate(halves)]
    return write_files(folder, {"all.tar": b"".join(parts)}) / "all.tar"


LAYOUTS = {
    "folders": lambda folder, files: write_files(
        folder, {**files, "cat/Thumbs.db": b"", ".cache/1.png": b"", "notes.txt": b""}
    ),
    "a glob of folders": lambda folder, files: write_files(folder, files) / "*",
    "GNU tar": with_gnu_tar,
    "tgz": lambda folder, files: write_tar(folder / "a.tgz", files, "w:gz"),
    "xz by any name": lambda folder, files: write_tar(folder / "a.bin", files, "w:xz").parent,
    "joined TARs": joined_with_cat,
    "WebDataset": lambda folder, files: in_webdataset(folder, files, "cls"),
    "WebDataset with JSON": lambda folder, files: in_webdataset(folder, files, "json"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples(tmp_path, layout):
    files = class_files(35)
    inputs, targets = load(LAYOUTS[layout](tmp_path, files), workers=2)
    np.testing.assert_array_equal(inputs, [as_pillow_reads(data) for data in files.values()])
    assert [sorted(NAMES)[label] for label in targets] == [name.split("/")[0] for name in files]


def test_a_hard_link_in_a_tar_is_the_same_image(tmp_path):
    write_files(tmp_path, {"a/1.png": encode(picture(0)), "b/1.png": encode(picture(1))})
    (tmp_path / "b" / "2.png").hardlink_to(tmp_path / "a" / "1.png")
    subprocess.run(["tar", "--sort=name", "-czf", "x.tgz", "a", "b"], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "x.tgz") as tar:
        assert tar.getmember("b/2.png").islnk()
    inputs, targets = load(tmp_path / "x.tgz")
    np.testing.assert_array_equal(inputs[2], inputs[0])
    assert list(targets) == [0, 1, 1]


def test_files_that_turboloader_wrote(tmp_path):
    made = runpy.run_path(TBL / "make.py")
    pixels = np.array([made["pixels"](i) for i in range(made["COUNT"])]).transpose(0, 3, 1, 2)
    np.save(tmp_path / "labels.npy", np.arange(8, dtype=">i2") % 3)
    for inputs, targets in (
        load(TBL / "lz4-labelled.tbl"),
        load(TBL / "plain.tbl", labels=tmp_path / "labels.npy"),
    ):
        error = np.abs(np.rint(inputs * 255) - pixels).max(axis=(1, 2, 3))
        assert (error <= [0, 0, 0, 3] * 2).all()  # Every fourth is a JPEG.
        assert list(targets) == [0, 1, 2, 0, 1, 2, 0, 1]


def test_damage_to_a_tbl_is_named(run, tmp_path):
    path = run.settings["data_path"] = Path(shutil.copy(TBL / "lz4-labelled.tbl", tmp_path))
    whole = path.read_bytes()
    flip_byte(path)
    run.start().expect_error(2, "labelled.tbl: sample ", "does not decode")
    for data, said in [
        (whole[:-9], "cut short"),
        (whole[:9] + b"\1" + whole[10:], "damaged header"),
        (b"TBL\1\1\0\0\0" + whole[8:], "version 1"),
        ((TBL / "plain.tbl").read_bytes(), "sample 0 has no label"),
    ]:
        path.write_bytes(data)
        run.start().expect_error(2, path, said)


PNG = encode(picture(0))


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"0.png": PNG, "0.cls": b"1", "1.png": PNG}, "1.png has no label"),
        ({"0.png": PNG, "0.cls": b"1", "1.png": PNG, "1.cls": b"\n"}, "1.png has no label"),
        ({"0.png": PNG, "1.png": PNG}, "0.png has no label"),
        ({"a/0.png": PNG, "b/0.png": PNG, "1.png": PNG}, ": 1.png has no label"),
        ({"0.png": PNG, "0.cls": b"-1"}, "0.png has the label -1"),
        ({"0.png": PNG, "0.cls": b"1", "1.png": PNG, "1.cls": b"1?"}, "all numbers or all names"),
        ({"0.png": PNG, "0.cls": b"1", "1.cls": b"1"}, "1.cls, and no image"),
        ({"0.png": PNG, "0.mask.png": PNG, "0.cls": b"1"}, "--input"),
        ({"train/a/0.png": PNG, "val/a/0.png": PNG}, "'train' and 'val', which do not look like"),
        ({f"part{n}/{c}/0.png": PNG for n in "12" for c in "ab"}, "--target parent-folder"),
        ({"a/0.png": PNG, "b/0.png": encode(picture(0, 9, 9))}, "resize"),
        ({"notes.txt": b""}, "holds no images"),
    ],
)
def test_refusals_name_the_cause(run, tmp_path, files, said):
    write_tar(tmp_path / "data" / "x.tar", files)
    run.start(val_fraction=0).expect_error(2, said)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_that_is_cut_short_is_refused(run, tmp_path, mode):
    path = write_tar(tmp_path / "data" / "x.tar", class_files(30), mode)
    whole = path.read_bytes()
    with tarfile.open(path) as tar:
        between_members = tar.getmembers()[20].offset
    for length in [len(whole) // 2 + 1, between_members if mode == "w" else len(whole) - 200]:
        path.write_bytes(whole[:length])
        run.start().expect_error(2, path)


def test_a_flipped_bit_in_a_tgz_is_noticed(run, tmp_path):
    path = write_tar(tmp_path / "data" / "x.tgz", class_files(30), "w:gz", compresslevel=0)
    data = path.read_bytes()
    inside = class_files(30)["cat/4.png"][100:120]
    path.write_bytes(data.replace(inside, inside[::-1]))
    run.start(dry_run=True).expect_error(2, path)


def test_each_member_of_a_gzip_file_has_its_checksum_checked(run, tmp_path):
    files = class_files(30)
    plain = write_tar(tmp_path / "x.tar", files).read_bytes()
    members = b"".join(gzip.compress(plain[at:][:9000], 0) for at in range(0, len(plain), 9000))
    (path := tmp_path / "x.tgz").write_bytes(members)
    np.testing.assert_array_equal(load(path)[0], load(tmp_path / "x.tar")[0])
    inside = files["cat/4.png"][100:120]
    assert inside in members
    path.write_bytes(members.replace(inside, inside[::-1]))
    run.start(data_path=path).expect_error(2, path)


def test_labels_are_never_passed_over(run, tmp_path):
    files = {
        f"s{i // 2}/{i}.v2.{end}": data
        for i in range(4)
        for end, data in (("png", PNG), ("cls", b"%d" % (i + 5)))
    }
    tar = write_tar(tmp_path / "x.tar", files)
    assert list(load(tar)[1]) == list(load(tar, input=".png", target="cls")[1]) == [5, 6, 7, 8]
    assert list(load(tar, target="top-folder")[1]) == [0, 0, 1, 1]
    run.start(data_path=tar, target="label").expect_error(2, "extension 'label'")


def test_a_linked_class_folder_is_read_but_not_from_a_tar(run, tmp_path):
    write_files(tmp_path, {"data/a/0.png": PNG, "data/b/0.png": PNG, "elsewhere/0.png": PNG})
    (tmp_path / "data" / "c").symlink_to("../elsewhere")
    assert list(load(tmp_path / "data")[1]) == [0, 1, 2]
    subprocess.run(["tar", "-cf", "x.tar", "data"], cwd=tmp_path, check=True)
    run.start(data_path=tmp_path / "x.tar").expect_error(2, "data/c", "--dereference")


def test_a_compressed_tar_must_fit_in_memory(run, tmp_path):
    write_tar(tmp_path / "data" / "x.tgz", class_files(30), "w:gz")
    run.start(2, memory_budget="16K").expect_error(2, "x.tgz", "gunzip")


def test_labels_from_a_file(run, tmp_path):
    data = write_files(tmp_path / "data", {f"{i}.png": PNG for i in range(3)})
    labels = tmp_path / "labels.npy"
    np.save(labels, np.array(["żuk", "ant", "żuk"]))
    assert list(load(data, labels=labels)[1]) == [1, 0, 1]
    np.save(labels, np.arange(6.0).reshape(3, 2))
    assert load(data, labels=labels, real=True)[1].tolist() == [[0, 1], [2, 3], [4, 5]]
    np.save(labels, [0, 1])
    run.start(labels=labels).expect_error(2, "2 labels", "3 images")
    np.save(labels, [0, 1, 0])
    run.stop_after(1, labels=labels)
    np.save(labels, [0, 1, 1])
    run.start(labels=labels).expect_error(2, "rewritten")


def test_classes_are_numbered_over_both_sides_and_saved(run, tmp_path):
    write_files(tmp_path / "data", class_files(9))
    val = write_files(tmp_path / "val", {"dog/0.png": PNG, "Zebra/0.png": PNG})
    assert list(load(tmp_path / "data", val_path=val)[1]) == [0, 2]
    one_class = write_files(tmp_path / "dogs", {"dog/0.png": PNG})
    assert list(load(tmp_path / "data", val_path=one_class)[1]) == [2]
    other = write_files(tmp_path / "other", {"Dog/0.png": PNG, "cat/0.png": PNG})
    run.start(val_path=other).expect_error(2, "'Dog'", "another case")
    run.finish(val_path=val)
    saved = json.loads((run.path / "latest" / "run.json").read_text())
    assert saved["data"]["class_names"] == ["Zebra", "cat", "dog"]


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_augmented_images_keep_the_promise_and_are_learnt(run, tmp_path, untouched, suffix):
    files = list(class_files(150, "JPEG", mixed_sizes=True).items())
    for part in range(4):
        mode = "w" if suffix == "tar" else "w:gz"
        write_tar(tmp_path / "data" / f"{part}.{suffix}", dict(files[part::4]), mode)
    run.settings["transforms"] = AUGMENT
    run.stop_after(4, 2, num_workers=8)
    killed = Fault("-val-000001", "rename", signal=signal.SIGKILL, first=2)
    run.start(3, killed, save_steps=1, num_workers=1).wait()
    run.finish(4)
    untouched.check(run)
    assert run.records("epoch")[-1]["val_accuracy"] > 0.9


def test_tbl_with_labels_from_files_keeps_the_promise(run, tmp_path, untouched):
    np.save(tmp_path / "labels.npy", np.arange(8) % 2)
    labels = {"labels": tmp_path / "labels.npy", "val_labels": tmp_path / "labels.npy"}
    paths = {"data_path": TBL / "lz4-labelled.tbl", "val_path": TBL / "plain.tbl"}
    run.settings.update(**paths, **labels, transforms=AUGMENT, batch_size=1, global_batch_size=3)
    run.start(2, Fault("step-000000005", "rename", signal=signal.SIGKILL), save_steps=1).wait()
    assert run.link() == "step-000000004"
    run.finish(3)
    untouched.check(run)


def test_a_tar_is_gone_through_once(run, tmp_path):
    path = write_tar(tmp_path / "data" / "x.tar", class_files(60))
    run.stop_after(1)
    kept = next((run.path / "index").iterdir())
    written = kept.stat().st_mtime_ns
    run.stop_after(1, 2)
    assert kept.stat().st_mtime_ns == written
    flip_byte(kept)
    run.stop_after(1)
    assert kept.stat().st_mtime_ns != written
    # The same size, and a change between the pieces that the fingerprint reads.
    files = class_files(60)
    write_tar(path, {name.replace("cat/13", "dog/13"): data for name, data in files.items()})
    run.start().expect_error(2, "x.tar was rewritten")


def test_an_image_that_does_not_decode_stops_the_run_unless_allowed(run, tmp_path, untouched):
    files = class_files(60, "JPEG")
    whole = files["dog/2.jpeg"]
    bad = {
        "Zebra/0.jpeg": b"",
        "cat/1.jpeg": b"<html>404</html>",
        "cat/4.jpeg": PNG[:-40],
        "dog/2.jpeg": whole[:-60],
        "dog/5.bmp": encode(picture(0), "BMP")[:-99],
        "dog/8.jpeg": whole.replace(b"\x08\x00\x14\x00\x18", b"\x08\xff\x00\xff\x00"),
    }
    write_files(tmp_path / "data", {**files, **bad})
    run.settings.update(batch_size=1, global_batch_size=5)
    stopped = run.start(2).expect_error(2, "does not decode", "--max-bad-images is 0")
    assert any(name in stopped.errors[0] for name in bad)
    output = run.start(3, max_bad_images=5).expect_error(2, "6 bad images").output
    assert run.state()["progress"]["step"] > 0
    run.start(max_bad_images=5).expect_error(2, "6 bad images")
    run.settings["max_bad_images"] = 6
    output += run.finish(2, num_workers=2).output
    assert all(name in output for name in bad)
    assert "2^27 pixels" in output
    untouched.check(run)
    assert {e["train_examples"] + e["val_examples"] for e in run.records("epoch")} == {55}


def test_repairing_a_skipped_image_is_a_change_of_the_data(run, tmp_path):
    write_files(tmp_path / "data", {**class_files(60), "Zebra/3.png": b""})
    run.finish(max_bad_images=1, epochs=1)
    write_files(tmp_path / "data", {"Zebra/3.png": PNG})
    run.start().expect_error(2, "Zebra/3.png", "now decodes")
    run.finish(allow_change="data")


def test_a_failing_disk_is_never_skipped(run, tmp_path):
    write_files(tmp_path / "data", class_files(30))
    fault = Fault("cat/4.png", "pread", error=errno.EIO)
    assert "cat/4.png: Input/output" in run.start(fault=fault, max_bad_images=9).expect(75).output


def test_inspect(tmp_path):
    files = {**class_files(30, mixed_sizes=True), "dog/99.png": b""}
    command = ["stint", "inspect", write_tar(tmp_path / "x.tar", files), "--transforms", AUGMENT]
    report = Job(command).expect(0).output
    for said in ("31 images", "2 dog", "30 sizes", "dog/99.png does not decode", "(3, 12, 12)"):
        assert said in report
    assert "other sizes" not in report
    assert "other sizes" in Job([*command[:-1], "resize:8"]).expect(0).output
