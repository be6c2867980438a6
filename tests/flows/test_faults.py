"""The real command, with its embedded servers, under faults."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from rtw_flows.cli import main
from rtw_tasks import RTWError
from rtw_tasks.cluster import cpu_tasks
from rtw_tasks.cluster.resources import cpu_slot
from rtw_tasks.errors import DamagedError
from tests.support.commands import Command, assert_same, is_busy, last_record, predictions, run, sets, wait_for
from tests.support.environment import ROOT

WORK = ("features", "subspaces", "scores", "models", "patterns")
# Enough work in each stage to be caught in the middle of it.
LONGER = ("seeds=[0, 1]", "rtw.n_samples=[10, 200]", "vivit.min_steps=150", "cluster.checkpoint_seconds=0.05")


def finished_work(store):
    return {path: path.stat().st_mtime_ns for kind in WORK for path in store.glob(f"{kind}/*/[!.]*")}


def written(store, kinds):
    return {path for kind in kinds for pattern in ("[!.]*.*", "*/[!.]*.*") for path in store.glob(f"{kind}/{pattern}")}


def allowed(*command):
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"`{' '.join(map(str, command))}` is not possible here")


@pytest.mark.servers
def test_a_run_killed_in_each_stage_continues(in_a_loop, every_method, pristine, tmp_path):
    """Twice the real command, and otherwise its stages alone, which start sooner."""
    store, kept, settings = tmp_path / "store", {}, (*every_method, *LONGER)
    real = ("rtw", "evaluate", pristine, "--store", store, *sets(*settings))
    stages_alone = (sys.executable, "-m", "tests.support.in_process", pristine, store, *settings)
    signs = ("features", "subspaces", "checkpoints", "scores", "patterns", "figures")
    for number, sign in enumerate(signs):
        before = written(store, signs[number:])  # Later ones too, in case the last kill came after this stage.
        with Command(*(real if sign in ("features", "checkpoints") else stages_alone), cwd=ROOT) as command:
            wait_for(lambda: written(store, signs[number:]) - before or command.process.poll())  # noqa: B023
            if sign == "features":
                command.interrupt()
                assert "interrupted" in command.finish(130)
                assert "Traceback" not in command.output
            else:
                command.process.kill()
                command.finish(-signal.SIGKILL)
            wait_for(lambda: not command.family(), 60)
        assert kept.items() <= finished_work(store).items()
        kept = {path: time for path, time in finished_work(store).items() if not path.name.startswith("losses")}
    in_a_loop(pristine, store, *LONGER)
    assert kept.items() <= finished_work(store).items()
    assert len(pd.read_parquet(next(store.glob("features/*")))) == 16
    in_a_loop(pristine, tmp_path / "calm", *LONGER)
    assert_same(predictions(store), predictions(tmp_path / "calm"))


@pytest.mark.servers
def test_two_runs_at_once_and_one_loses_a_worker(undisturbed, every_method, pristine, tmp_path):
    arguments = ("rtw", "evaluate", pristine, "--store", tmp_path, *sets(*every_method))
    with Command(*arguments) as first, Command(*arguments) as second:
        victims = wait_for(lambda: [p for p in first.family() if is_busy(p)])
        victims[0].kill()
        first.finish()
        second.finish()
    run_ids = set(pd.read_parquet(tmp_path / "results")["run_id"])
    assert len(run_ids) == 2
    for run_id in run_ids:
        assert_same(predictions(tmp_path, run_id), undisturbed)


def test_a_full_disk_fails_clearly_and_blames_no_video(evaluate, undisturbed, pristine, tmp_path):
    allowed("mount", "-t", "tmpfs", "-o", "size=48k", "tmpfs", tmp_path)
    try:
        with pytest.raises(RTWError, match="No space left on device"):
            evaluate(pristine, tmp_path)
        subprocess.run(["mount", "-o", "remount,size=64m", tmp_path], check=True)
        evaluate(pristine, tmp_path)
        assert last_record(tmp_path)["stages"]["extract"]["reused"] > 0
        assert pd.read_parquet(tmp_path / "failures").empty
        assert_same(predictions(tmp_path), undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.servers
def test_an_embedded_run_stays_on_loopback(every_method, pristine, tmp_path):
    allowed("unshare", "--net", "ip", "link", "set", "lo", "up")
    allowed("strace", "-o", os.devnull, "true")
    tracing = (
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,listen",
        "-yy",
        "-o",
        tmp_path / "calls",
    )
    isolated = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *tracing)
    overrides = sets(*every_method, "finetune={protocol: once, epochs: 1, batch_size: 4}")
    assert "Table 2" in run(*isolated, "rtw", "evaluate", pristine, "--store", tmp_path / "store", *overrides)
    calls = (tmp_path / "calls").read_text()
    connected = re.findall(r'connect\(.*?inet_(?:addr|pton)\([^"]*"([^"]+)"', calls)
    listened = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?([^\]]+)\]?:\d+\]", calls)
    assert "htons(53)" not in calls  # A name server may itself be on loopback.
    assert connected
    assert listened
    assert {*connected, *listened} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--set", "rtw.topk=1"], "did you mean 'rtw.top_k'"),
        (["--config", "nope"], "neither a file nor a preset"),
        (["--store", "/dev/null/store"], "Not a directory"),
        (["--store", "s3://key:secret@bucket/x"], "s3://bucket/x: a URL may not hold credentials"),
        (["--set", "backbone.name=vit_smal_patch16_224"], "did you mean 'vit_small_patch16_224'"),
        (["--set", "backbone.checkpoint=gone.safetensors"], "gone.safetensors: not found"),
    ],
)
def test_a_mistake_gets_one_line_before_any_server_starts(pristine, tmp_path, capsys, change, message):
    assert main(["evaluate", str(pristine), "--store", str(tmp_path), *change]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()


def test_a_repair_starts_only_once_the_other_tasks_have_ended(servers, tmp_path):
    def task(unit, worker):
        if unit == "damaged":
            raise DamagedError("a shard was damaged")
        time.sleep(1)
        (tmp_path / unit).touch()

    with pytest.raises(DamagedError):
        list(cpu_tasks.map_units(cpu_slot(1), task, ["damaged", "a", "b", "c"], most_at_once=4))
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "c"}
