"""A project with one farm in it, driven through the command, with nothing of the user's W&B or Comet set-up."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parents[2]

# Its parameter `kind` says how it behaves.
SCRIPT = Path(__file__).with_name("script.py")


class Bench:
    def __init__(self, directory):
        self.project = directory / "my project"
        self.project.mkdir()
        self.root = self.project / "para"
        self.home = directory / "home"
        self.home.mkdir()
        foreign = ("WANDB_", "COMET_", "FARM_", "SLURM_", "NETRC", "XDG_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign) and "proxy" not in k.lower()}
        self.env |= {
            "HOME": str(self.home),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "WANDB_ERROR_REPORTING": "false",
            "COMET_ERROR_TRACKING_ENABLE": "false",
        }
        (self.project / "script.py").write_text(SCRIPT.read_text())

    def sweep(self, *kinds, options=(), parameters=None, **keys):
        """A case for each kind."""
        spec = {
            "program": "script.py",
            "method": "grid",
            "metric": {"name": "loss"},
            "parameters": {"kind": {"values": list(kinds)}, **(parameters or {})},
            "command": ["python", "${program}"],
            **keys,
        }
        (self.project / "spec.yaml").write_text(yaml.safe_dump(spec))
        self.init("--sweep", "spec.yaml", *options)

    def table(self, *rows):
        (self.project / "rows.txt").write_text("".join(f"{row}\n" for row in rows))
        self.init("--table", "rows.txt")

    def init(self, *options, cwd=None):
        command = [BIN / "farm", "init", self.root, *options]
        subprocess.run(command, cwd=cwd or self.project, env=self.env, check=True)

    def configure(self, text):
        with (self.root / "farm.toml").open("a") as file:
            file.write(f"\n{text}\n")

    def start(self, *arguments, **env):
        command, pipe = [BIN / "farm", "-C", self.root, *arguments], subprocess.PIPE
        return subprocess.Popen(command, env=self.env | env, stdout=pipe, stderr=pipe, text=True)

    def farm(self, *arguments, code=0, **env):
        """Returns both streams."""
        process = self.start(*arguments, **env)
        text = "".join(process.communicate())
        assert process.returncode == code, text + self.worker_output()
        assert "Traceback" not in text
        return text

    def submit(self, verb="submit", **env):
        return self.farm(verb, "1", "--backend", "local", **env)

    def finish(self):
        """Until the worker has left, and with it whatever it publishes."""
        wait_for(lambda: not any(self.json("status", "--json")["jobs"].values()))

    def run(self, verb="submit", **env):
        text = self.submit(verb, **env)
        self.finish()
        return text

    def json(self, *arguments):
        return json.loads(self.start(*arguments).communicate()[0])

    def cases(self):
        return self.json("cases", "--json")

    def states(self):
        return [case["state"] for case in self.cases()]

    def worker_output(self):
        paths = [path for path in self.root.glob("OUTPUT/*") if path.is_file()]
        return "".join(path.read_text() for path in paths)

    def signal(self, name):
        (self.project / name).touch()

    def await_signal(self, name):
        wait_for((self.project / name).exists)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.3)
