"""Cold against warm starts, and a warm worker's memory over many cases. Exits 1 if a requirement is missed.

Each time is that of a whole `farm submit 1 --wait` on the local back end, so the one import counts as well.
The warm farm runs before and after the cold one, and the slower of the two counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LEAST_SPEED_UP = 10
MOST_GROWTH = 1.05

SHORT_CASE = """\
import sys
import torch, transformers
import farm

torch.manual_seed(int(sys.argv[1]))
farm.log({"value": torch.nn.Linear(64, 64)(torch.ones(64)).sum().item()})
"""
# A warm case's parent is the fork server, and that one's parent is the worker.
MEMORY_CASE = """\
import os
import farm

def status(pid):
    with open(f"/proc/{pid}/status") as file:
        return {line.split(":")[0]: line.split()[1:] for line in file}

server = os.getppid()
worker = int(status(server)["PPid"][0])
for name, pid in ("server", server), ("worker", worker):
    farm.log({f"{name}_mb": int(status(pid)["VmRSS"][0]) / 1024, f"{name}_files": len(os.listdir(f"/proc/{pid}/fd"))})
farm.log({"server": server})
"""


def farm(*arguments: object) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(["farm", *map(str, arguments)], env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def run(folder: Path, source: str, cases: int, preload: str | None) -> tuple[float, list[dict[str, float]]]:
    """The seconds that the farm took, and each case's metrics."""
    folder.mkdir()
    (folder / "case.py").write_text(source)
    (folder / "rows").write_text("".join(f"python '{folder}/case.py' {i}\n" for i in range(cases)))
    farm("init", folder / "farm", "--table", folder / "rows", "--time", "2:00:00")
    options = ["--preload", preload] if preload else []
    began = time.monotonic()
    farm("-C", folder / "farm", "submit", 1, "--backend", "local", "--wait", *options)
    seconds = time.monotonic() - began
    return seconds, [case["metrics"] for case in json.loads(farm("-C", folder / "farm", "cases", "--json"))]


def compare_speed(folder: Path, cases: int, preload: str) -> bool:
    run(folder / "first", SHORT_CASE, 1, None)  # fills the file cache for both
    before, _ = run(folder / "before", SHORT_CASE, cases, preload)
    cold, cold_results = run(folder / "cold", SHORT_CASE, cases, None)
    after, warm_results = run(folder / "after", SHORT_CASE, cases, preload)
    warm = max(before, after)
    same = cold_results == warm_results
    print(f"{cases} short cases: cold {cold:.1f} s, warm {warm:.1f} s, {cold / warm:.1f}x", end="; ")
    print("the same results" if same else "THE RESULTS DIFFER")
    return same and cold / warm >= LEAST_SPEED_UP


def follow_memory(folder: Path, cases: int, preload: str) -> bool:
    seconds, samples = run(folder / "memory", MEMORY_CASE, cases, preload)
    early, last = samples[cases // 10], samples[-1]
    flat = early["server"] == last["server"]
    print(f"{cases} warm cases in {seconds:.1f} s; case {cases // 10 + 1} against the last:")
    for name in ("worker", "server"):
        memory, files = f"{name}_mb", f"{name}_files"
        print(f"  {name}: {early[memory]:.1f} -> {last[memory]:.1f} MB, {early[files]} -> {last[files]} open files")
        flat &= last[memory] <= MOST_GROWTH * early[memory] and last[files] <= early[files] + 2
    return flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--memory-cases", type=int, default=1000)
    parser.add_argument("--preload", default="torch,transformers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-warm-") as name:
        fast = compare_speed(Path(name), options.cases, options.preload)
        flat = follow_memory(Path(name), options.memory_cases, options.preload)
    sys.exit(0 if fast and flat else 1)


if __name__ == "__main__":
    main()
