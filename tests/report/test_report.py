"""`stint report`: what the page says, read as a browser would parse it."""

import json
import re

import pytest
from jobs import Job
from pages import Page
from runs import Run


def test_a_preempted_sweep_with_hostile_names(tmp_path, small):
    hostile = "\"><script>alert(1)<x>&amp;'"
    slow, fast = (
        Run(tmp_path / "sweep" / name, **{**small, "lr": lr, "log_dir": tmp_path / hostile / name})
        for name, lr in (("a", 0.0001), (hostile, 0.01))
    )
    slow.finish()
    fast.stop_after(4, 2)
    fast.kill_at("step-000000022", 3)
    fast.finish()
    page = Page(tmp_path / "sweep", output=tmp_path / "pages" / "sweep.html")

    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert page.texts.index(hostile) < page.texts.index("a")
    assert page.texts[page.texts.index("Run") + 1 : page.texts.index("Best")] == ["lr"]
    for title, event, field in [
        ("Training loss", "step", "loss"),
        ("Validation accuracy", "epoch", "val_accuracy"),
        ("Learning rate", "step", "lr"),
        ("Samples per second", "step", "samples_per_sec"),
    ]:
        wanted = [(r["step"], pytest.approx(r[field], rel=1e-4)) for r in fast.records(event)]
        assert page.curves(title)[hostile] == wanted
    assert [tip.split("\n")[0] for tip in page.launches()] == [
        "2 ranks, steps 0 to 4: stop-after-steps",
        "3 ranks, steps 4 to 11: killed",
        "1 rank, steps 11 to 33: finished",
        "1 rank, steps 0 to 33: finished",
    ]


def test_a_short_sweep_with_a_run_that_diverges(tmp_path, small):
    usual = small | {
        "log_interval": None,
        "optimizer": "sgd",
        "best_metric": "val_loss",
        "epochs": 1,
    }
    runs = [Run(tmp_path / "sweep" / f"lr={lr}", **usual | {"lr": lr}) for lr in (0.01, 0.1, 300)]
    for run in runs:
        run.finish()
    page = Page(tmp_path / "sweep", output=tmp_path / "sweep.html")
    curves = page.curves("Training loss")
    assert [[step for step, _ in curve[:10]] for curve in curves.values()] == [[*range(1, 11)]] * 3
    assert max(loss for _, loss in curves["lr=300"]) > 1e6
    drawn = next(own for tag, own in page.tags if own.get("data-name") == "lr=0.1")["points"]
    heights = [float(point.split(",")[1]) for point in drawn.split()]
    assert max(heights) - min(heights) > 40
    assert "Best val_loss by lr" in page.texts
    dots = sorted(
        (float(own["cx"]), own["data-tip"])
        for tag, own in page.tags
        if tag == "circle" and "data-tip" in own
    )
    for run, (_, tip) in zip(runs, dots, strict=True):
        name, value = tip.split(": ")
        assert (name, float(value)) == (
            run.path.name,
            pytest.approx(run.records("epoch")[0]["val_loss"], rel=1e-3),
        )


def test_a_million_steps_make_a_small_page_and_lost_work_adds_up(tmp_path):
    def start(time, step, seconds, **more):
        fields = {"ranks": 8, "startup_seconds": 10, "allocated_since": time - 10, "time": time}
        return json.dumps(
            {"event": "start", "step": step, "training_seconds": seconds, **fields, **more}
        )

    steps = (f'{{"event":"step","step":{n},"loss":{1e6 / n}}}' for n in range(1, 10**6 + 1))
    second = start(9000, 10**6, 3000, predecessor={"allocated_since": 990, "time": 4125})
    lines = [
        start(1000, 0, 0),
        *steps,
        '{"event":"step","step":7,"loss":null}',
        "[]",
        second,
        '{"e',
    ]
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "metrics.jsonl").write_text("\n".join(lines))
    page = Page(tmp_path / "run", output=tmp_path / "run.html")
    assert (tmp_path / "run.html").stat().st_size < 30_000
    step, loss = page.curves("Training loss")["run"][-1]
    assert step > 995_000
    assert loss == pytest.approx(1e6 / step, rel=1e-3)
    assert re.search("start-up 10 s, kept 50 min 00 s, lost 2 min 05 s", page.launches()[0])


def test_mistakes_cost_nothing(tmp_path, run):
    Job(["stint", "report", tmp_path]).expect_error(2, "not a run directory")
    run.stop_after(1)
    metrics = (run.path / "metrics.jsonl").read_bytes()
    Job(["stint", "report", run.path, "-o", run.path / "metrics.jsonl"]).expect_error(
        2, "no report"
    )
    assert (run.path / "metrics.jsonl").read_bytes() == metrics
    Job(["stint", "report", run.path], cwd=tmp_path).expect(0)
    assert not re.search(r"\b(nan|inf)\b", (tmp_path / "report.html").read_text())
