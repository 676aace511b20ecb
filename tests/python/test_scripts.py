"""Scripts as processes: launchers, signals, failures, commands and notebooks."""

import contextlib
import os
import pty
import re
import signal
import sys

import pytest
from jobs import ROOT, Job, Storage, is_running, send, wait_until
from jupyter_client import KernelManager
from runs import Run
from scripts import OPENING, check_same, python


def train(small, *words):
    return Job(["stint", "train", *words], cwd=small.folder)


def test_the_readmes_script(tmp_path):
    example = ROOT / "examples" / "train.py"
    assert len(example.read_text().splitlines()) < 30
    assert example.read_text().split('"""\n\n')[1] in (ROOT / "README.md").read_text()
    job = Job(["stint", "train", "--ranks", 2, "--run-dir", tmp_path, example], cwd=ROOT).expect(0)
    assert float(re.search(r"^accuracy (\S+);", job.output, re.M)[1]) > 0.84


def test_flags_override_keywords_and_the_commands_know_the_run(small):
    script = small.script("""
        optimizer = torch.optim.SGD(model.parameters(), float(sys.argv[2]))
        stint.train(model, mse, data, val_data=pairs(5), optimizer=optimizer, max_steps=3, **usual)
    """)
    words = ["--lr", 0.02, "--max-steps", 9, "--stop-after-steps", 4, script, "--lr", 0.5]
    train(small, *words).expect(75)
    assert "stopped" in Job(["stint", "status", small.run.path]).expect(0).output
    script.write_text(script.read_text() + "print('done')\n")
    output = train(small, "--config", small.run.path / "config.yaml").expect(0).output
    assert re.search(r"WARN.*script was \w+ and is \w+$", output, re.M)
    assert output.endswith("done\n")
    assert [step["lr"] for step in small.run.records("step")] == [0.02] * 9
    Job(["stint", "verify", small.run.path]).expect(0)
    Job(["stint", "report", small.run.path, "-o", small.folder / "page.html"]).expect(0)
    assert "val_loss" in (small.folder / "page.html").read_text()
    Job(["stint", "eval", "--run-dir", small.run.path]).expect_error(2, "stint.evaluate")


def test_errors_of_storage_pass_while_a_script_resumes(small):
    script = small.script("""
        for steps in range(1, 13):
            stint.train(model, mse, data, max_steps=steps, **usual | {"run_dir": sys.argv[1]})
    """)
    storage = Storage("nfs", small.run.path, rate=0.05)
    output = python(script, small.run.path, env=storage.variables()).expect(0).output
    assert output.count("resuming from") == 11


def test_an_exception_on_one_rank(small):
    script = small.script("""
        job = stint.init()
        def loss(model, batch, at):
            if at.step == 4 and job.rank > 0:
                raise KeyError("the user's own")
            return mse(model, batch)
        stint.train(model, loss, data, max_steps=9, save_steps=2, **usual)
    """)
    output = python(script, ranks=3, cwd=small.folder).expect(1).output
    assert output.count("Traceback") == output.count("KeyError: ") == 1
    assert re.search(r'train.py", line \d+, in loss', output)
    assert small.run.link() == "step-000000004"
    verdict = Job(["stint", "should-requeue", 1, "--run-dir", small.run.path, script]).expect(1)
    assert "exited 1" in verdict.output


def test_an_exception_before_training_and_a_refusal_are_shown_once(small):
    script = small.script("""
        if sys.argv[1] == "early":
            {}["missing"]
        stint.train(model, mse, pairs(23 + stint.init().rank), **usual)
    """)
    output = train(small, "--ranks", 2, script, "early").expect(1).output
    assert output.count("Traceback") == 1
    train(small, "--ranks", 2, script, "late").expect_error(2, "the ranks have different data")


def test_a_call_on_one_rank_alone_does_not_hang(small):
    script = small.script("""
        if stint.init().rank == 0:
            stint.evaluate(model, mse, data)
    """)
    python(script, ranks=2).expect_error(2, "every rank must make the same calls")


def test_torchrun_is_refused(small):
    script = small.script("stint.train(model, mse, data, **usual)")
    job = python(script, env={"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "4"}, cwd=small.folder)
    job.expect_error(2, f"stint train --ranks 4 {script}")


UNSEEDED = """
    model = nn.Sequential(mlp(4, 4), nn.Linear(4, 2))
    if os.environ.get("OMPI_COMM_WORLD_RANK", "0") != "0":
        for weight in model.parameters():
            nn.init.normal_(weight)
    model[0].requires_grad_(False)
    usual.update(max_steps=int(sys.argv[1]), run_dir=sys.argv[2], num_workers=2, bucket_size="1K")
    stint.train(model, mse, list(data), **usual)
"""


def test_signals_to_the_whole_job_save_and_kills_leave_no_worker(small):
    script = small.script(UNSEEDED)
    job = python(script, 10**9, "run", ranks=2, cwd=small.folder)
    job.wait_for(" samples/s")
    for process in job.processes()[::-1]:
        if process != job.process:
            send(process, signal.SIGTERM)
    assert "Traceback" not in job.expect(75).output
    assert small.run.records("stop")[0]["reason"] == "SIGTERM"

    job = python(script, 10**9, "run", cwd=small.folder)
    job.wait_for(" samples/s")
    workers = job.process.children()
    assert len(workers) == 2
    send(job.process, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, workers)), "the workers to end")

    steps = small.run.records("step")[-1]["step"] + 200
    for job in [python(script, steps, name, cwd=small.folder) for name in ("run", "twin")]:
        job.expect(0)
    assert small.run.weights() == Run(small.folder / "twin").weights()


def test_ctrl_c_on_a_terminal(small):
    script = small.script(
        "stint.train(model, mse, data, max_steps=10**9, **usual | {'log_interval': 99})"
    )
    screen, device = pty.openpty()
    command = (
        f'exec setsid --ctty --wait stint train --ranks 2 "$0" <>{os.ttyname(device)} >&0 2>&0'
    )
    job = Job(["sh", "-c", command, script], {"TERM": "xterm"}, small.folder)
    os.set_blocking(screen, False)
    shown = bytearray()

    def has_shown(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return text in shown

    job.wait_for(lambda: has_shown(b"\x1b[K"))
    os.write(screen, b"\x03")
    wait_until(lambda: has_shown(b"(SIGINT)"))
    job.expect(75)
    assert b"Traceback" not in shown
    assert small.run.link() == f"step-{small.run.records('stop')[0]['step']:09}"


def test_a_notebook(small):
    """The log and the bar go to the cell, an interrupt saves, and the kernel lives on."""
    manager = KernelManager(transport="ipc", ip=str(small.folder / "kernel"))
    manager.start_kernel(cwd=small.folder)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(120)
        shown = []

        def show(message):
            shown.append(message["content"].get("text", ""))
            if "\r" in shown[-1] and sum("\r" in text for text in shown) == 1:
                manager.interrupt_kernel()

        def run(cell):
            return client.execute_interactive(cell, output_hook=show, timeout=120)["content"]

        run(OPENING)
        stopped = run("stint.train(model, mse, data, max_steps=10**9, **usual)")
        assert (stopped["ename"], stopped["evalue"]) == ("SystemExit", "75")
        step = small.run.records("stop")[0]["step"]
        assert (
            run(f"print(stint.train(model, mse, data, max_steps={step + 2}, **usual).step)")[
                "status"
            ]
            == "ok"
        )
        assert f"stopped at step {step} (SIGINT)" in "".join(shown)
        assert "".join(shown).endswith(f"{step + 2}\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_it_leaves_the_process_as_it_was(small):
    script = small.script("""
        import random
        import sympy  # PyTorch imports it late, and its gmpy2 takes SIGFPE.
        def state():
            masks = ("SigCgt", "SigBlk", "SigIgn")
            # The C library takes signal 33 when the first thread starts.
            handlers = [line[-9:] for line in open("/proc/self/status") if line.startswith(masks)]
            tiny = (torch.full([99999], 1e-40) * 0.5).count_nonzero().item()
            modes = torch.are_deterministic_algorithms_enabled(), model.training
            modes += (torch.get_num_threads(),)
            return [handlers, tiny, modes, random.getstate(), torch.get_rng_state().tolist()]
        kept = []
        class Keep:
            def on_before_update(self, context):
                kept.extend([model[0].weight.detach(), model[0].weight.grad])
        stint.init()
        torch.set_num_threads(3)
        model.eval()
        before = state()
        for name in ("first", "second"):
            usual.update(run_dir=name, threads=2)
            stint.train(model, mse, data, epochs=1, callbacks=[Keep()], **usual)
            assert state() == before
        assert torch.equal(kept[-2], model[0].weight) and all(own.isfinite().all() for own in kept)
        assert all(own.untyped_storage().nbytes() == own.nbytes for own in model.parameters())
        mse(model, data[:2]).backward()
        assert model[0].weight.grad is not None
    """)
    python(script, cwd=small.folder).expect(0)


@pytest.mark.slow
def test_compiled_code_is_the_same_from_a_cold_and_a_warm_cache(small):
    script = small.script("""
        model = nn.Sequential(nn.Linear(4, 300), nn.LayerNorm(300), mlp(300, 2, 0.2))
        stint.train(model, mse, data, val_data=pairs(5), compile=True, max_steps=9, **usual)
    """)
    compiler = os.path.join(sys.base_prefix, "bin", "x86_64-conda-linux-gnu-g++")

    def launch(cache, *words):
        env = {"TORCHINDUCTOR_CACHE_DIR": str(small.folder / cache), "CXX": compiler}
        return Job(["stint", "train", "--threads", 2, *words, script], env, small.folder)

    launch("first", "--run-dir", "twin").expect(0)
    assert list((small.folder / "first").rglob("*.so"))
    launch("first", "--stop-after-steps", 2).expect(75)
    # This launch meets the short batch first.
    launch("second", "--ranks", 2).expect(0)
    check_same(small.run, Run(small.folder / "twin"))


def test_merged_metrics_and_a_flags_rate_keep_the_promise(small):
    script = small.script("""
        def loss(model, batch):
            error = mse(model, batch)
            return {"loss": error, "rmse": error.sqrt(), "ppl": error.exp()}
        def cycle(own, steps):
            return torch.optim.lr_scheduler.OneCycleLR(own, own.param_groups[0]["lr"], steps)
        class Kill:
            def on_step(self, context):
                if context.step == 4 and len(sys.argv) > 1:
                    os.kill(os.getpid(), signal.SIGKILL)
        adam = torch.optim.Adam(model.parameters(), 0.02)
        stint.train(model, loss, data, val_data=pairs(5), optimizer=adam, scheduler=cycle,
                    callbacks=[Kill()], max_steps=9, save_steps=1, **usual)
    """)
    assert train(small, "--lr", 0.005, script, "kill").wait() != 0
    assert 0 < small.run.state()["progress"]["step"] < 5
    train(small, "--lr", 0.005, "--ranks", 2, script).expect(0)
    train(small, "--lr", 0.005, "--run-dir", "twin", script).expect(0)
    check_same(small.run, Run(small.folder / "twin"))
    assert {"train_rmse", "val_ppl"} <= small.run.records("epoch")[0].keys()
