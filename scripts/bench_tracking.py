"""What a run costs when farm uploads it, against a wandb import in every case. Run it from a checkout.

Each time is that of a whole `farm submit 1 --wait` on the local back end, with the tests' stand-in for W&B.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

WAYS = {
    "wandb.log": "import wandb\nrun = wandb.init()\nfor step in range(10): run.log({'loss': step})\n",
    "farm.log": "import farm\nfor step in range(10): farm.log({'loss': step})\n",
}
SWEEP = "program: case.py\nmethod: random\nparameters: {x: {min: 0.0, max: 1.0}}\n"


def seconds_for(program: str, count: int) -> float:
    harness, standin = import_module("tests.harness"), import_module("tests.tracking.standin")
    with tempfile.TemporaryDirectory() as name, standin.StandIn() as service:
        project = Path(name)
        (project / "case.py").write_text(program)
        (project / "sweep.yaml").write_text(SWEEP)
        env = harness.user_environment(project) | service.env

        def farm(*arguments: str) -> None:
            subprocess.run(["farm", *arguments], cwd=project, env=env, check=True, capture_output=True)

        farm("init", "para", "--sweep", "sweep.yaml", "--count", str(count))
        began = time.monotonic()
        farm("-C", "para", "submit", "1", "--wait")
        seconds = time.monotonic() - began
        arrived = sum(run.state == "finished" and len(run.history) == 10 for run in service.runs.values())
        if arrived != count:
            sys.exit(f"only {arrived} of {count} runs arrived")
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    count = parser.parse_args().cases
    times = {way: seconds_for(program, count) for way, program in WAYS.items()}
    for way, seconds in times.items():
        print(f"{way:10} {seconds / count:.3f} s a run")
    print(f"ratio      {times['wandb.log'] / times['farm.log']:.1f}")


if __name__ == "__main__":
    main()
