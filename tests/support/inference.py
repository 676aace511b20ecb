"""Runs `stint eval` and `stint predict`."""

import json

import h5py
from jobs import Job, mpirun
from runs import flags


def start(command, ranks=None, fault=None, **settings):
    launcher = [*(mpirun(ranks) if ranks else []), *(fault.prefix() if fault else [])]
    return Job([*launcher, "stint", command, *flags(**settings)])


def evaluate(ranks=None, **settings):
    return json.loads(start("eval", ranks, json=True, **settings).expect(0).output)


def validation_of(record):
    return {name: value for name, value in record.items() if name.startswith("val_")}


def datasets(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def predict(output, **settings):
    start("predict", output=output, **settings).expect(0)
    return datasets(output)
