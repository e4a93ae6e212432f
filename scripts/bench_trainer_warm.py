"""An eight-case QLoRA sweep on one worker, cold and then warm. Exits 1 if an adapter differs or the gain is under 2x.

A case is ten steps of one chat each and a validation. Arguments are passed on to every case, so a longer one
(train.steps=100) shows how the gain shrinks as training outweighs start-up.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from farm.site import hub

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASE = "+preset=small train.steps=10 data.packing=false data.held_out=2 report.evaluations=1 report.samples=0"
SWEEP = {
    "method": "grid",
    "metric": {"name": "eval_loss", "goal": "minimize"},
    "command": ["farm-train", *CASE.split(), *sys.argv[1:], "${args_no_hyphens}"],
    "parameters": {"train.lr": {"values": [0.0002, 0.0005, 0.001, 0.002]}, "lora.rank": {"values": [4, 8]}},
}


def call(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def sweep(folder: Path, name: str, *options: str) -> tuple[float, list[bytes]]:
    call(folder, "farm", "init", name, "--sweep", "sweep.yaml", "--time", "2:00:00")
    started = time.perf_counter()
    call(folder, "farm", "-C", name, "submit", "1", "--backend", "local", "--wait", *options)
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.0f} s, {seconds / 8:.1f} s a case", flush=True)
    return seconds, [(folder / name / f"RUN{n}/adapter/adapter_model.safetensors").read_bytes() for n in range(1, 9)]


def main() -> int:
    hub.locate(MODEL, "model")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sweep.yaml").write_text(json.dumps(SWEEP))
        call(folder, "farm-train", "--check", *CASE.split(), *sys.argv[1:])  # so that neither side pays for tokenising
        cold, cold_adapters = sweep(folder, "cold")
        warm, warm_adapters = sweep(folder, "warm", "--preload", "farm_trainer.preload")
    same = sum(one == other for one, other in zip(cold_adapters, warm_adapters, strict=True))
    print(f"warm is {cold / warm:.2f}x as fast; {same} of 8 adapters are bit-identical")
    return int(same < 8 or cold < 2 * warm)


if __name__ == "__main__":
    sys.exit(main())
