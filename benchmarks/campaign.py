"""A campaign's grading on two workers against one: `python -m benchmarks.campaign [CHECKPOINTS]`.

Each worker is a `dask worker` pinned to a core of its own, so this needs Linux and two idle cores. The
checkpoints are the baseline's model on the twin, each with another comment so that none is in the cache.
The time is that of the whole `sciproctor campaign` command.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from sciproctor.campaign.design import load_campaign
from sciproctor.campaign.folder import CampaignFolder
from sciproctor.core.files import cache_dir
from sciproctor.core.trees import Tree, read_tree
from sciproctor.phases.launch import create_run
from sciproctor.phases.plan import for_this_machine
from sciproctor.record.events import Checkpoint, HarnessStarted, RunEnded
from sciproctor.record.folder import RunFolder
from sciproctor.record.log import EventLog

TARGET_RATIO = 1.7
SCIPROCTOR = [sys.executable, "-m", "sciproctor"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def ungraded_run(file: Path, out: Path, model: Tree, count: int) -> RunFolder:
    (planned,) = CampaignFolder(load_campaign(file), out).runs(save=False)
    run, _ = create_run(for_this_machine(planned.cell.settings), planned.path)
    with EventLog(run.path) as log:
        log.append(HarnessStarted())
        for number in range(1, count + 1):
            tree = Tree(
                model.files | {"model.py": model.files["model.py"] + f"# {secrets.token_hex()}\n".encode()}
            )
            tree.write(run.checkpoint(number))
            log.append(Checkpoint(number=number, digest=tree.digest(), model_digest=tree.digest()))
        log.append(RunEnded(state="complete"))
    return run


def seconds_to_grade(file: Path, run: RunFolder, cores: list[int]) -> float:
    address = run.path.parent / "scheduler.json"
    commands = [[sys.executable, "-m", "dask", "scheduler", "--port", "0"]] + [
        ["taskset", "-c", str(core), sys.executable, "-m", "dask", "worker", "--nthreads", "1", "--no-nanny"]
        for core in cores
    ]
    with ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen([*command, "--scheduler-file", address, *ON_LOOPBACK], **SILENT)
            stack.callback(stack.enter_context(process).kill)
        with Client(scheduler_file=str(address)) as client:
            client.wait_for_workers(len(cores))
        began = time.monotonic()
        campaign = [*SCIPROCTOR, "campaign", file, "--out", run.path.parent, "--scheduler", address]
        subprocess.run(campaign, check=True, **SILENT)
        return time.monotonic() - began


def main(count: int) -> int:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("this needs two cores")
    subprocess.run([*SCIPROCTOR, "prepare", "--data", "twin"], check=True, **SILENT)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cache").mkdir()
        (folder / "cache/runtimes").symlink_to(cache_dir() / "runtimes")
        os.environ["SCIPROCTOR_CACHE"] = str(folder / "cache")
        file = folder / "campaign.toml"
        file.write_text('agents = "baseline"\ndatasets = "twin"\n')
        first = [*SCIPROCTOR, "run", "--agent", "baseline", "--data", "twin", "--out", folder / "first"]
        subprocess.run(first, check=True, **SILENT)  # also grades the yardsticks, which are no checkpoints
        model = read_tree(RunFolder.open(folder / "first").checkpoint(1))
        seconds = []
        for workers in (1, 2):
            run = ungraded_run(file, folder / str(workers), model, count)
            seconds.append(seconds_to_grade(file, run, cores[:workers]))
            assert [result.status for result in run.scores().checkpoints] == ["scored"] * count
            print(f"{count} checkpoints on {workers} worker(s): {seconds[-1]:.1f} s", flush=True)
    ratio = seconds[0] / seconds[1]
    print(f"{ratio:.2f} times faster; the target is {TARGET_RATIO}")
    return int(ratio < TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 60))
