"""Training in several processes under torchrun."""

import json
import subprocess
import sys

import pytest
import torch

import crabsight
from crabsight.runs.weights import WEIGHTS_NAME, read_tensors

STEPS = 8
# Each process trains, saves at every step, and records the weights that it ended with.
SCRIPT = """
import os, sys, crabsight
from crabsight.runs import weights
from crabsight.training import loop, trainer
loop._CHECKPOINT_SECONDS = loop._WORK_PER_CHECKPOINT = 0
data, out, steps, stop_at = sys.argv[1:]
step = trainer.Trainer.step

def watched(self, batches, number, fraction):
    if number == int(stop_at):
        sys.exit(1)
    losses = step(self, batches, number, fraction)
    if number == int(steps) - 1:
        own = dict(self._network.named_parameters())
        weights.write_tensors(weights.Path(out + os.environ["RANK"]), own, {"seen": str(batches[0][0].sum())})
    return losses

trainer.Trainer.step = watched
crabsight.train(data, out, steps=int(steps))
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torchrun is only tested on Linux")


def torchrun(*words, cwd):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", "2", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False, timeout=300)


def test_processes_stay_equal_on_different_views_and_resume_exactly(drawn_folder, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    whole = torchrun("script.py", drawn_folder, "whole", STEPS, -1, cwd=tmp_path)
    assert whole.returncode == 0, whole.stderr
    (first, first_saw), (second, second_saw) = (read_tensors(tmp_path / f"whole{rank}") for rank in (0, 1))
    assert first_saw != second_saw
    assert all(torch.equal(second[name], tensor) for name, tensor in first.items())
    assert crabsight.evaluate(tmp_path / "whole/model.onnx", drawn_folder)["all"]["AP50"] > 90

    assert torchrun("script.py", drawn_folder, "broken", STEPS, 4, cwd=tmp_path).returncode
    assert json.loads(read_tensors(tmp_path / "broken/checkpoint.safetensors")[1]["progress"])["step"] in {3, 4}
    resumed = torchrun("-m", "crabsight", "train", drawn_folder, "--out", "broken", "--steps", STEPS, cwd=tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stderr.count("Resuming from step") == resumed.stderr.count("Wrote ") == 1
    (after, _), (unbroken, _) = (read_tensors(tmp_path / name / WEIGHTS_NAME) for name in ("broken", "whole"))
    for name, tensor in unbroken.items():
        torch.testing.assert_close(after[name], tensor, rtol=0, atol=0)


def test_commands_that_cannot_share_their_work_refuse_torchrun(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "x")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for call in (lambda: crabsight.prune(tmp_path), lambda: crabsight.study("ablation", tmp_path)):
        with pytest.raises(crabsight.CrabsightError, match="without torchrun"):
            call()
