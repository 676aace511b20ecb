"""Flags and config files."""

import pytest
import yaml
from jobs import ROOT, Job, mpirun
from runs import Run, contents


def train(*words, cwd=None):
    return Job(["stint", "train", *words], cwd=cwd)


def resolved(*words, cwd=None):
    output = train(*words, "--dry-run", cwd=cwd).expect(0).output
    return yaml.safe_load(output[output.index("data-path:") :])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--epohcs", "3"], "Did you mean --epochs?"),
        (["--batch_size=3"], "Did you mean --batch-size?"),
        (["-lr", "3"], "unknown flag -lr. Did you mean --lr?"),
        (["stray"], "unexpected argument 'stray'"),
        (["--lr"], "--lr needs a value"),
        (["--run-dir", "--dry-run"], "--run-dir needs a value"),
        (["--lr", "fast"], "--lr must be a number"),
        (["--lr", "nan"], "--lr must be a number"),
        (["--batch-size", "0"], "--batch-size must be a whole number from 1"),
        (["--global-batch-size", "30"], "30 is not a multiple of --batch-size 4"),
        (["--time-limit", "90"], "with its unit"),
        (["--optimizer", "adma"], "one of adam"),
        (["--val-fraction", "0.1"], "give one"),
        (["--data-path", "/no/such/place"], "no such file or folder: /no/such/place"),
        (["--num-samples", "9999"], "has 211 rows"),
        (["--num-samples", "5", "--drop-last"], "leaves nothing"),
        (["--init-weights", "/no/such/file"], "there is no file"),
        (["--init-weights", __file__], "not a valid safetensors file"),
        (["--run-dir", f"{__file__}/run"], "is not a directory"),
        (["--val-fraction", "0", "--patience", "2"], "needs validation"),
        (["--allow-change", "lrr"], "Did you mean 'lr'?"),
        (["--config", "/no/such/file"], "No such file"),
    ],
)
def test_a_bad_flag_gets_one_message_and_writes_nothing(run, words, said):
    Job([*run.command(), *words]).expect_error(2, said)
    assert not run.path.exists()


def test_many_ranks_say_it_once_and_leave_an_existing_run_alone(run):
    run.stop_after(2)
    before = contents(run.path)
    run.start(4, lr="-1").expect_error(2, "--lr")
    run.start(4, data_path="/no/such/place").expect_error(2, "/no/such/place")
    assert contents(run.path) == before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("epohcs: 3", "unknown key 'epohcs'. Did you mean 'epochs'?"),
        ("lr: 1\nlr: 2", "line 2: 'lr' is given twice"),
        ("model-config:\n\thidden: [8]\n\tdropout: 0", "Line 2 has a tab"),
        ("lr:\u00a01\nseed: 2", "Line 1 has a no-break space"),
        ("batch-size: 1\nbatch_size: 2", "given twice"),
        ("lr: [1, 2]", "lr must be a number"),
        ("lr: [1", "line "),
        ("- lr", "key: value"),
        ("model-config: {hiden: [3]}", "Did you mean 'hidden'?"),
        ("model-config: {dropout: 1}", "below 1"),
        ("lr: " + "[" * 40 + "]" * 40, "nests deeper"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "values",
        ),
        ("#" * (1 << 21), "1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_is_refused(tmp_path, text, said):
    (tmp_path / "c.yaml").write_text(text)
    train("--config", "c.yaml", "--data-path", "synthetic", cwd=tmp_path).expect_error(2, said)
    assert [path.name for path in tmp_path.iterdir()] == ["c.yaml"]


def test_flags_win_and_paths_are_relative_to_the_file(tmp_path, shards):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "data").symlink_to(shards / "train")
    text = (
        "\ufeffdata_path: data\r\n\r\nlr: 1e-2\r\nbatch-size: '8'\r\ndrop_last: True\r\n"
        "save_dir: out\r\nseed: 1\r\nmodel_config: {hidden: [5], dropout: 0.5}\r\n"
    )
    (tmp_path / "conf" / "c.yaml").write_text(text, newline="")
    (tmp_path / "m.yaml").write_text("hidden: 7")
    settings = resolved(
        "--seed=2", "--config", "conf/c.yaml", "--model-config", "m.yaml", cwd=tmp_path
    )
    expected = {
        "data-path": str(tmp_path / "conf" / "data"),
        "run-dir": str(tmp_path / "conf" / "out"),
        "lr": 0.01,
        "eps": 1e-8,
        "batch-size": 8,
        "drop-last": True,
        "seed": 2,
        "model-config": {"hidden": [7], "dropout": 0.2},
        "epochs": 10,
        "val-fraction": 0.2,
        "num-classes": 4,
        "input": "x",
    }
    assert {key: settings[key] for key in expected} == expected
    assert not (tmp_path / "conf" / "out").exists()


def test_paths_in_a_config_are_expanded_as_in_a_shell(tmp_path):
    def start(run_dir, **env):
        (tmp_path / "c.yaml").write_text(f"data-path: synthetic\nrun-dir: {run_dir}\n")
        return Job(["stint", "train", "--config", tmp_path / "c.yaml", "--dry-run"], env)

    text = start("~/${PROJECT}/$JOB/$$5", HOME=str(tmp_path), PROJECT="a b", JOB="$HOME").expect(0)
    assert f"{tmp_path}/a b/$HOME/$5" in text.output
    start("$NO_SUCH_PLACE/run").expect_error(2, "$NO_SUCH_PLACE", "not set")


def test_a_flag_displaces_the_configs_other_way_to_say_it(tmp_path):
    recipe = ["--config", ROOT / "recipes" / "mlp.yaml"]
    assert resolved(*recipe, "--val-fraction", "0.1", cwd=tmp_path)["val-path"] is None
    assert resolved(*recipe, "--data-path", "synthetic", cwd=tmp_path)["val-path"] == "synthetic"


def test_a_runs_config_makes_the_same_run_again(run, tmp_path, shards):
    odd = tmp_path / "a: 'b' \"c\" $(d)\n#e"
    odd.symlink_to(shards / "train")
    run.finish(2, data_path=odd, val_path=None, global_batch_size=None, betas="0.5,0.75")
    again = Run(tmp_path / "again", config=run.path / "config.yaml")
    again.finish(3)
    assert again.weights() == run.weights()
    assert again.progress() == run.progress()


def test_a_dry_run_of_a_resume_checks_it_and_changes_nothing(run):
    run.stop_after(2)
    before = contents(run.path)
    assert "resuming from" in run.finish(2, dry_run=True).output
    run.start(dry_run=True, lr=1).expect_error(2, "lr was")
    assert contents(run.path) == before


def test_help_and_version_are_printed_once():
    text = Job([*mpirun(2), "stint", "train", "--help"]).expect(0).output
    assert text.count("--global-batch-size N") == 1
    assert Job(["stint", "--version"]).expect(0).output.startswith("stint 0.")
    Job(["stint", "trian"]).expect_error(2, "Did you mean 'train'?")


def test_the_flag_reference_is_current():
    page = Job(["stint", "help", "--markdown"]).expect(0).output
    assert page == (ROOT / "docs" / "flags.md").read_text(), "stint help --markdown > docs/flags.md"
    assert "| `--lr X` | `0.001` | Learning rate | yes |" in page
