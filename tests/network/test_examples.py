"""The manual's example of a language model learns what follows, and does not copy."""

import inspect
import runpy
import textwrap

import numpy as np
import pytest
import torch
from following import weights_of
from jobs import ROOT
from runs import Run
from shards import write_shard


@pytest.mark.filterwarnings("ignore")
def test_the_language_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kind = runpy.run_path(ROOT / "examples" / "language_model.py")["LanguageModel"]
    assert textwrap.dedent(inspect.getsource(kind.forward)) in (ROOT / "docs/models.md").read_text()
    # Each word is one or two further than the last, so the best perplexity is 2.
    random = np.random.default_rng(0)
    text = (
        1 + (random.integers(31, size=(900, 1)) + random.integers(1, 3, (900, 16)).cumsum(1)) % 31
    )
    text[np.arange(16) >= random.integers(2, 17, (900, 1))] = 0
    train, val = (write_shard(tmp_path / f"{n}.h5", tokens=text[n::2]) for n in (0, 1))
    run = Run(tmp_path / "run", data_path=train, val_path=val, model="model.pt2", loss="model")
    run.finish(2, lr=0.003, batch_size=16, best_metric="val_ppl")
    model = kind()
    model.load_state_dict(weights_of(run))
    perplexity = model(torch.tensor(text[1::2]))["ppl"].item()
    assert run.records("epoch")[-1]["val_ppl"] == pytest.approx(perplexity, rel=1e-5)
    assert 1.95 < perplexity < 2.3
