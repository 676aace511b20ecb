"""An installed Stint, with the examples that come with it."""

import subprocess
import sys
from pathlib import Path

from jobs import ROOT, Job, mpirun
from runs import Run


def check_the_archive_trains_and_resumes(installed, user_path, tmp_path):
    share = installed / "share" / "stint"
    for file in (installed / "bin" / "stint", *installed.glob("lib*/libstint.so")):
        needs = subprocess.run(["ldd", file], check=True, capture_output=True, text=True).stdout
        assert str(ROOT) not in needs
        assert "not found" not in needs
    assert (share / "slurm" / "train.sbatch").stat().st_mode & 0o100

    Job([sys.executable, share / "examples" / "export.py"], cwd=tmp_path).expect(0)
    settings = {"config": share / "recipes" / "mlp.yaml", "model": tmp_path / "model.pt2"}
    run = Run(tmp_path / "exported", epochs=1, threads=1, **settings)
    run.settings["eval_model"] = tmp_path / "eval.pt2"
    run.stop_after(20, 2, env=user_path)
    run.finish(env=user_path)
    assert run.records("epoch")[0]["val_accuracy"] > 0.7
    assert str(ROOT) not in (run.path / "config.yaml").read_text()


def check_a_program_builds_against_it(installed, tmp_path):
    tools = Path(sys.base_prefix) / "bin"
    configure = ["cmake", "-GNinja", "-S", installed / "share/stint/examples/program", "-B", "."]
    configure += [f"-DCMAKE_PREFIX_PATH={installed};{sys.base_prefix}"]
    configure += [f"-DCMAKE_CXX_COMPILER={tools / 'x86_64-conda-linux-gnu-g++'}"]
    configure += [f"-DCMAKE_CXX_COMPILER_LAUNCHER={tools / 'ccache'}"]
    Job(configure, cwd=tmp_path).expect(0)
    Job(["ninja"], {"CCACHE_BASEDIR": str(tmp_path.parent)}, cwd=tmp_path).expect(0)

    (tmp_path / "net.yaml").write_text("width: 48\n")
    settings = {"model": "net", "model_config": tmp_path / "net.yaml", "loss": "hinge"}
    settings |= {"data_path": "spirals:2000", "lr": 0.01, "global_batch_size": 192, "threads": 1}
    cut, whole = (Run(tmp_path / name, epochs=30, **settings) for name in ("cut", "whole"))
    for ranks, run, steps, code in [(1, whole, None, 0), (2, cut, 13, 75), (3, cut, None, 0)]:
        words = run.command(stop_after_steps=steps)[1:]
        Job([*mpirun(ranks), tmp_path / "spirals", *words]).expect(code)
    assert cut.weights() == whole.weights()
    assert cut.records("epoch")[-1]["val_accuracy"] > 0.9
    assert "hinge" in Job([tmp_path / "spirals", "train", "--help"]).expect(0).output


def test_the_archive_and_its_examples(installed, user_path, tmp_path):
    """One test, so that one worker packs."""
    check_the_archive_trains_and_resumes(installed, user_path, tmp_path)
    check_a_program_builds_against_it(installed, tmp_path)
