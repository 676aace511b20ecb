"""Going back to before a loss spike."""

import json
import signal

import pytest
from jobs import Fault
from runs import contents

EARLIER = "step-000000011"


@pytest.fixture
def spiked(run):
    """Its second epoch had a rate that was far too high."""
    run.settings["keep_last"] = 9
    run.stop_after(11)
    run.stop_after(14, lr=30, allow_change="lr")
    return run


def test_resume_does_not_pass_over_an_older_checkpoint_in_silence(spiked):
    before = contents(spiked.path)
    older = spiked.path / "checkpoints" / "step-000000022"
    spiked.start(resume=older, lr=30).expect_error(2, "--rewind-to step-000000022")
    spiked.start(rewind_to="step-000000012").expect_error(2, "no checkpoint", EARLIER)
    assert contents(spiked.path) == before


def test_a_rewind_happens_once_and_loses_nothing(spiked, untouched):
    last = spiked.weights()
    spiked.stop_after(4, 2, rewind_to=EARLIER)
    assert spiked.link() == "step-000000015"
    assert "goes on" in spiked.finish(3, rewind_to=EARLIER).output
    assert [start["step"] for start in spiked.records("start")][-2:] == [11, 15]
    untouched.check(spiked)
    (aside,) = spiked.path.glob("set-aside/step-000000025*")
    assert spiked.weights(aside) == last
    (history,) = spiked.path.glob("set-aside/metrics*")
    assert 30 in [json.loads(line).get("lr") for line in history.read_text().splitlines()]


@pytest.mark.parametrize("moment", ["set-aside/step-000000022", "/latest", ".rewinds"])
def test_a_rewind_that_is_killed_is_made_again(spiked, untouched, moment):
    job = spiked.start(fault=Fault(moment, "rename", signal.SIGKILL), rewind_to=EARLIER)
    job.expect(-signal.SIGKILL)
    spiked.finish(2, rewind_to=EARLIER)
    untouched.check(spiked)
