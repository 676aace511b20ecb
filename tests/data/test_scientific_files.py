"""HDF5 and netCDF as scientists save them, against xarray and h5py."""

import resource

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from jobs import Job
from one_step import check_promise, check_step
from runs import Run
from samples import load, start_loader
from shards import classes, write_shard
from torch_models import Mlp

RANDOM = np.random.default_rng(0)
KELVIN = RANDOM.uniform(270, 300, (24, 5, 6))
PACKINGS = [
    {"dtype": "i2", "scale_factor": 0.005, "add_offset": 280.0, "_FillValue": -32768},
    {"dtype": "u1", "scale_factor": np.float32(0.25), "add_offset": np.float32(260)}
    | {"_FillValue": 255},
    {"dtype": "f4", "_FillValue": 1e20},
    {"dtype": "f8", "_FillValue": None, "missing_value": -999.0},
    {"dtype": "f4"},
]


def write_netcdf(path, packing, **variables):
    path.parent.mkdir(exist_ok=True)
    fields = {name: (("time", "y", "x"), values) for name, values in variables.items()}
    grid = {"y": np.linspace(-20, 20, 5), "x": np.linspace(0, 300, 6)}
    encoding = dict.fromkeys(variables, packing)
    xr.Dataset(fields, grid).to_netcdf(path, engine="h5netcdf", encoding=encoding)
    return path


def by_xarray(paths, name):
    values = [xr.load_dataset(path, engine="h5netcdf")[name] for path in paths]
    return np.concatenate(values).astype(np.float32)


@pytest.fixture
def sea(tmp_path):
    """Five files, each packed in its own way, with land that has no values."""
    today, tomorrow = (np.where(KELVIN < 274, np.nan, KELVIN + rise) for rise in (0, 0.5))
    return [
        write_netcdf(tmp_path / "sea" / f"{year}.nc", packing, today=today, tomorrow=tomorrow)
        for year, packing in enumerate(PACKINGS)
    ]


SEA = {"input": "today", "target": "tomorrow"}


@pytest.mark.parametrize("budget", [10**9, 2000], ids=["in memory", "streamed"])
def test_packed_and_missing_values_are_xarrays(sea, budget):
    job = start_loader(data_path=sea[0].parent, real=True, memory_budget=budget, **SEA).expect(2)
    assert "0.nc: row 0 of dataset 'today' has a missing value" in job.output
    assert "--fill" in job.output
    x, y = load(sea[0].parent, real=True, memory_budget=budget, fill=-1.5, **SEA)
    np.testing.assert_array_equal(x, np.nan_to_num(by_xarray(sea, "today"), nan=-1.5))
    np.testing.assert_array_equal(y, by_xarray(sea, "tomorrow"))


def test_raw_values_are_the_stored_ones(sea):
    with h5py.File(sea[0]) as file:
        x, _ = load(sea[0], real=True, raw_values=True, **SEA)
        np.testing.assert_array_equal(x, file["today"])


@pytest.mark.parametrize("packed", [False, True])
def test_missing_targets_are_left_out_of_the_loss(sea, tmp_path, untouched, packed):
    data = {"data_path": sea[0].parent, "fill": 0, **SEA}
    if packed:
        words = ["--input", "today", "--target", "tomorrow", "--fill", 0, "--no-shuffle"]
        Job(["stint", "pack", sea[0].parent, *words, "-o", tmp_path / "packed"]).expect(0)
        data = {"data_path": tmp_path / "packed"}
    (tmp_path / "model.yaml").write_text("{hidden: [], dropout: 0}")
    settings = {"model_config": tmp_path / "model.yaml", "optimizer": "sgd", "lr": 1e-6}
    settings |= {"batch_size": 5, "global_batch_size": 20, "log_interval": 1, "threads": 1}
    run = Run(tmp_path / "run", loss="mse", val_fraction=0, **data, **settings)
    run.stop_after(1, 2, no_shuffle=True)
    x, y = (torch.tensor(by_xarray(sea, name)[:20]).flatten(1) for name in SEA.values())
    torch.manual_seed(0)
    model = Mlp([30, 30])
    check_step(run, model, (model(x.nan_to_num()) - y)[~y.isnan()].square().mean(), 1e-4)
    run.path = tmp_path / "killed"
    check_promise(run, untouched)


def test_coordinates_are_never_guessed(tmp_path):
    run = Run(tmp_path / "run", loss="mse", dry_run=True)
    alone = write_netcdf(tmp_path / "one.nc", {}, heat=KELVIN)
    run.start(data_path=alone).expect_error(2, "only heat (24, 5, 6)", "--target-path")
    both = write_netcdf(tmp_path / "two.nc", {}, heat=KELVIN, target=KELVIN)
    assert "inputs 'heat' and targets 'target'" in run.finish(data_path=both).output


def test_axes_that_the_file_speaks_against(tmp_path):
    run = Run(tmp_path / "run", loss="mse", dry_run=True, input="a", target="b")
    field = xr.DataArray(np.zeros((6, 6, 20)), dims=("lat", "lon", "time"))
    xr.Dataset({"a": field, "b": field}).to_netcdf(tmp_path / "last.nc", engine="h5netcdf")
    with h5py.File(
        write_shard(tmp_path / "m.mat", a=np.ones((3, 20)), b=np.ones((3, 20))), "a"
    ) as file:
        file["a"].attrs["MATLAB_class"] = file["b"].attrs["MATLAB_class"] = np.bytes_("double")
    for path in (tmp_path / "last.nc", tmp_path / "m.mat"):
        run.start(data_path=path).expect_error(2, "--sample-axis last if that is 20 samples")
        assert "16 training" in run.finish(data_path=path, sample_axis="last").output
    turned = xr.Dataset({"a": field.T, "b": field.transpose("time", ...)})
    turned.to_netcdf(tmp_path / "turned.nc", engine="h5netcdf")
    run.start(data_path=tmp_path / "turned.nc").expect_error(2, "(time, lon, lat)", "transpose")
    vectors = write_shard(tmp_path / "v.mat", a=np.ones((1, 20)), b=np.ones((1, 20)))
    assert "16 training" in run.finish(data_path=vectors).output


def test_netcdf_3_is_named_with_its_cure(run, tmp_path):
    rows = classes(20, 0)
    data = xr.Dataset({"features": (("n", "k"), rows["x"]), "label": ("n", rows["y"])})
    data.to_netcdf(tmp_path / "old.nc", engine="scipy")
    run.start(data_path=tmp_path / "old.nc").expect_error(2, "netCDF-3", "NETCDF4")
    xr.open_dataset(tmp_path / "old.nc").to_netcdf(tmp_path / "new.nc", format="NETCDF4")
    np.testing.assert_array_equal(load(tmp_path / "new.nc")[0], rows["x"])


@pytest.mark.parametrize(
    ("shapes", "chosen"),
    [
        ({"a": [9], "b": [9, 4]}, "'b' and targets 'a'"),
        ({"ids": [9], "X": [9, 4], "g/y": [9, 8]}, "'X' and targets 'g/y'"),
        ({"mean": [4], "images": [9, 4], "kind": [9]}, "'images' and targets 'kind'"),
        ({"train/x": [9, 4], "train/y": [9], "test/x": [3, 4], "test/y": [3]}, "'train/x' and"),
        ({"a": [9, 4], "b": [9, 4]}, None),
        ({"x": [5], "y": [5], "heat": [9, 5, 5]}, None),
    ],
)
def test_datasets_are_guessed_only_when_one_answer_stands_out(tmp_path, shapes, chosen):
    data = write_shard(tmp_path / "d.h5", **{k: np.zeros(shape) for k, shape in shapes.items()})
    job = Run(tmp_path / "run", data_path=data, loss="mse").start(dry_run=True)
    assert (chosen or "--input and --target") in job.expect(0 if chosen else 2).output


def test_one_sample_in_each_file(run, tmp_path, untouched):
    masks = RANDOM.integers(4, size=(30, 5, 7), dtype=np.uint8)
    scans = RANDOM.normal(size=(30, 2, 5, 7)).astype(np.float32)
    for number, (scan, mask) in enumerate(zip(scans, masks, strict=True)):
        write_shard(tmp_path / "cases" / f"case{number}.h5", image=scan, mask=mask)
    run.settings.update(data_path=tmp_path / "cases", val_path=None, global_batch_size=8)
    run.start().expect_error(2, "--sample-axis file")
    for got, stored in zip(
        load(tmp_path / "cases", sample_axis="file"), (scans, masks), strict=True
    ):
        np.testing.assert_array_equal(got, stored)
    run.settings["sample_axis"] = "file"
    check_promise(run, untouched)


def write_half(path, **options):
    rows = classes(90, 0)
    with h5py.File(path, "w") as file:
        file["y"] = rows["y"]
        x = file.create_dataset("x", (90, 12), "f4", chunks=(10, 12), **options)
        x[:40], x[70:] = rows["x"][:40], rows["x"][70:]
        return x[:]


def test_rows_that_were_never_written(run, tmp_path):
    zeros = write_half(path := tmp_path / "half.h5")
    run.start(data_path=path).expect_error(2, "rows 40 to 69 of dataset 'x'", "--fill")
    run.finish(data_path=path, num_samples=40, dry_run=True)
    np.testing.assert_array_equal(load(path, fill=3)[0], np.where(zeros == 0, 3, zeros))
    declared = write_half(path, fillvalue=-2)
    np.testing.assert_array_equal(load(path)[0], declared)


@pytest.mark.parametrize("budget", ["1G", "2K"], ids=["in memory", "streamed"])
def test_nan_is_named_by_file_dataset_and_row(run, tmp_path, budget):
    rows = classes(90, 0)
    rows["x"][61, 3] = np.nan
    path = write_shard(tmp_path / "holes.h5", **rows)
    job = run.start(2, data_path=path, memory_budget=budget)
    job.expect_error(2, "holes.h5: row 61 of dataset 'x'", "--fill")
    np.testing.assert_array_equal(load(path, fill=0)[0], np.nan_to_num(rows["x"]))


def test_rows_of_varying_length(run, tmp_path):
    with h5py.File(path := tmp_path / "ragged.h5", "w") as file:
        file["y"] = [0, 1]
        file.create_dataset("x", data=[np.arange(2), np.arange(3)], dtype=h5py.vlen_dtype("i8"))
    run.start(data_path=path).expect_error(2, "'x' has rows of varying length", "pad")
    assert load(write_shard(path, x=[[0, 1, 0], [0, 1, 2]], y=[0, 1]))[0].sum() == 4


def one_hot(folder, side, x, y):
    return {"path": write_shard(folder / f"{side}.h5", x=x, y=np.eye(4, dtype="f4")[y])}


def apart(folder, side, x, y):
    targets = write_shard(folder / f"{side}_labels.h5", y=y.reshape(-1, 1, 1))
    return {"path": write_shard(folder / f"{side}_data.h5", x=x), "target_path": targets}


def named_by_split(folder, side, x, y):
    prefix = "train_set" if side == "train" else "test_set"
    datasets = {f"{prefix}_x": x, f"{prefix}_y": y, "list_classes": np.arange(4)}
    return {"path": write_shard(folder / f"{side}.h5", **datasets)}


@pytest.mark.parametrize("form", [one_hot, apart, named_by_split])
def test_other_layouts_train_like_the_plain_one(run, untouched, shards, tmp_path, form):
    settings = {}
    for side in ("train", "val"):
        files = [h5py.File(path) for path in sorted((shards / side).iterdir())]
        values = (np.concatenate([file[name] for file in files]) for name in "xy")
        for name, path in form(tmp_path, side, *values).items():
            flag = f"val_{name}" if side == "val" else {"path": "data_path"}.get(name, name)
            settings[flag] = path
    run.stop_after(5, 2, **settings)
    run.finish(3, **settings)
    untouched.check(run)


def peak_memory(command):
    """In KiB, as the kernel tells it of a child that has ended."""
    script = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    job = Job(["python", "-S", "-c", script, *command])
    job.wait()
    return job, int(job.output.split()[-1])


def test_a_virtual_dataset_of_more_sources_than_open_files(run, tmp_path):
    parts = [classes(4, number) for number in range(300)]
    with h5py.File(tmp_path / "all.h5", "w") as file:
        for name, first in parts[0].items():
            layout = h5py.VirtualLayout((1200, *first.shape[1:]), first.dtype)
            for number in range(300):
                source = h5py.VirtualSource(f"parts/{number}.h5", name, first.shape)
                layout[4 * number : 4 * number + 4] = source
            file.create_virtual_dataset(name, layout)
    for number, part in enumerate(parts):
        write_shard(tmp_path / "parts" / f"{number}.h5", **part)
    limit = ["prlimit", f"--nofile=128:{resource.getrlimit(resource.RLIMIT_NOFILE)[1]}"]
    results = []
    for name in ("parts", "all.h5"):
        run.path = tmp_path / f"run of {name}"
        job, peak = peak_memory([*limit, *run.command(data_path=tmp_path / name, epochs=1)])
        results.append((job.expect(0) and run.weights(), peak))
    assert results[1][0] == results[0][0]
    assert results[1][1] < 1.1 * results[0][1]


def test_input_past_a_limit_is_refused_in_little_memory(run, tmp_path):
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        file.create_dataset("x", (2**41, 12), "f4", chunks=(16, 12))
        file.create_dataset("y", (2**41,), "u1", chunks=(16,))
    (tmp_path / "aliases.yaml").write_text(f"seed: &s {'7' * 10**5}\nlr: [{'*s, ' * 50_000}]")
    (tmp_path / "keys.yaml").write_text("".join(f"k{n}: 1\n" for n in range(90_000)))
    for change, said in [
        ({"data_path": tmp_path / "vast.h5"}, "2^32"),
        ({"config": tmp_path / "aliases.yaml"}, "1 MiB"),
        ({"config": tmp_path / "keys.yaml"}, "100000 values"),
    ]:
        job, peak = peak_memory(run.command(**change))
        job.expect_error(2, said)
        assert peak < 300_000


def test_targets_whose_grid_runs_the_other_way_are_refused(tmp_path):
    inputs = write_netcdf(tmp_path / "x.nc", PACKINGS[2], today=KELVIN)
    flipped = xr.load_dataset(inputs, engine="h5netcdf").isel(y=slice(None, None, -1))
    run = Run(tmp_path / "run", data_path=inputs, target_path=tmp_path / "y.nc", loss="mse")
    flipped.to_netcdf(tmp_path / "y.nc", engine="h5netcdf")
    run.start().expect_error(2, "'y' in different orders", "sortby")
    flipped.sortby("y").to_netcdf(tmp_path / "y.nc", engine="h5netcdf")
    run.finish(epochs=1)


def test_a_dry_run_gives_the_range_of_the_values_that_are_there(sea, tmp_path):
    names = {"input": "today", "target": "tomorrow", "fill": 0, "val_fraction": 0, "loss": "mse"}
    output = Run(tmp_path / "run", data_path=sea[4], **names).finish(dry_run=True).output
    first = by_xarray(sea[4:], "tomorrow")[0]
    least, most, missing = np.nanmin(first), np.nanmax(first), np.isnan(first).sum()
    assert f"from {least:.6g} to {most:.6g} with {missing} missing" in output
