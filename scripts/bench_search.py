"""Search quality and cost, through the `farm` command. docs/search.md has the figures.

hartmann   farm's TPE against plain Optuna's and against random search, with 8 workers each
stopping   a training sweep with and without hyperband (needs scikit-learn, for its digits)
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

WORKERS = 8
MLP = Path(__file__).resolve().parent.parent / "sweeps" / "mlp.py"
# In awk, and padded with a sleep, so that eight trials really overlap on a machine with fewer cores.
HARTMANN = """BEGIN {
  split("1 1.2 3 3.2", alpha)
  split("10 3 17 3.5 1.7 8 .05 10 17 .1 8 14 3 3.5 1.7 10 17 8 17 8 .05 10 .1 14", A)
  split("1312 1696 5569 124 8283 5886 2329 4135 8307 3736 1004 9991 " \\
        "2348 1451 3522 2883 3047 6650 4047 8828 8732 5743 1091 381", P)
  for (j = 1; j <= 6; j++) { split(ARGV[j], pair, "="); x[j] = pair[2] }
  for (i = 0; i < 4; i++) {
    inner = 0
    for (j = 1; j <= 6; j++) inner += A[6 * i + j] * (x[j] - P[6 * i + j] / 1e4) ^ 2
    value -= alpha[i + 1] * exp(-inner)
  }
  system("sleep " 0.3 + (x[1] * 1e4) % 1 * 0.4)
  printf "{\\"value\\": %.8f}\\n", value > ENVIRON["FARM_METRICS"]
}"""


def farm(*arguments: object) -> str:
    command = [str(Path(sys.executable).with_name("farm")), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def submit(name: str, workers: int) -> float:
    began = time.monotonic()
    farm("-C", name, "submit", workers, "--backend", "local", "--wait")
    return time.monotonic() - began


def sweep_results(name: str, sweep: dict[str, Any], count: int, seed: int) -> list[dict[str, Any]]:
    Path(f"{name}.yaml").write_text(yaml.safe_dump(sweep))
    farm("init", name, "--sweep", f"{name}.yaml", "--count", count, "--seed", seed, "--lean")
    submit(name, WORKERS)
    results: list[dict[str, Any]] = json.loads(farm("-C", name, "results", "--format", "json"))
    assert len(results) == count
    return results


def plain_optuna(seed: int) -> float:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        words = [f"x{i}={trial.suggest_float(f'x{i}', 0, 1)}" for i in range(6)]
        output = Path(f"plain-{seed}-{trial.number}.json")
        subprocess.run(
            ["awk", "-f", "hartmann.awk", *words], env=os.environ | {"FARM_METRICS": str(output)}, check=True
        )
        return float(json.loads(output.read_text())["value"])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=100, n_jobs=WORKERS)
    return study.best_value


def hartmann(runs: int) -> None:
    Path("hartmann.awk").write_text(HARTMANN)
    sweep = {
        "command": ["awk", "-f", "hartmann.awk", "${args_no_hyphens}"],
        "metric": {"name": "value"},
        "parameters": {f"x{i}": {"min": 0.0, "max": 1.0} for i in range(6)},
    }
    best: dict[str, list[float]] = {"bayes": [], "random": [], "plain Optuna": []}
    for seed in range(runs):
        for method in ("bayes", "random"):
            results = sweep_results(f"{method}{seed}", sweep | {"method": method}, 100, seed)
            best[method].append(min(case["metrics"]["value"] for case in results))
        best["plain Optuna"].append(plain_optuna(seed))
        print(f"seed {seed}:", {name: round(values[-1], 3) for name, values in best.items()}, file=sys.stderr)
    print(f"Hartmann-6 (optimum -3.322), best of 100 trials, {WORKERS} workers, {runs} seeds")
    for name, values in best.items():
        print(f"{name:13} median {statistics.median(values):.3f}  range {min(values):.3f} to {max(values):.3f}")


def stopping(runs: int) -> None:
    import numpy as np
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]

    inputs, labels = load_digits(return_X_y=True)
    np.savez("digits.npz", inputs=inputs / 16, labels=labels)
    sweep = {
        "command": [sys.executable, str(MLP), "--data=digits.npz", "--pause=1", "${args}"],
        "method": "random",
        "metric": {"name": "accuracy", "goal": "maximize"},
        "parameters": {
            "lr": {"distribution": "log_uniform_values", "min": 1e-4, "max": 1.0},
            "momentum": {"min": 0.0, "max": 0.95},
            "hidden": {"values": [8, 16, 32, 64, 128]},
            "batch_size": {"values": [16, 32, 64]},
        },
    }
    hyperband = {"early_terminate": {"type": "hyperband", "max_iter": 27, "s": 3}}
    for seed in range(runs):
        full = sweep_results(f"full{seed}", sweep, 40, seed)
        stopped = sweep_results(f"stopped{seed}", sweep | hyperband, 40, seed)
        best = [max(c["metrics"]["accuracy"] for c in cases if c["state"] == "done") for cases in (full, stopped)]
        epochs = [sum(case["metrics"]["epoch"] for case in cases) for cases in (full, stopped)]
        print(
            f"seed {seed}: best accuracy {best[1]:.4f} against {best[0]:.4f} ({best[1] / best[0] - 1:+.1%}), "
            f"for {epochs[1]} of {epochs[0]} epochs ({epochs[1] / epochs[0]:.0%})"
        )


def main() -> None:
    benchmarks = {"hartmann": (hartmann, 10), "stopping": (stopping, 3)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--runs", type=int, help="seeds or repetitions")
    args = parser.parse_args()
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
    benchmark, runs = benchmarks[args.benchmark]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        benchmark(args.runs or runs)


if __name__ == "__main__":
    main()
