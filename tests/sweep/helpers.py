import json
import subprocess
import textwrap

import yaml

from farm.sweep import load_sweep, points


def sweep_from(directory, text):
    path = directory / "sweep.yaml"
    path.write_text(textwrap.dedent(text))
    return load_sweep(path)


def sweep_of(directory, parameters, method="grid", **keys):
    return sweep_from(
        directory, yaml.safe_dump({"program": "t.py", "method": method, "parameters": parameters, **keys})
    )


def sample(directory, parameter, count=2000):
    return [params["x"] for params in points(sweep_of(directory, {"x": parameter}, "random"), count, 1)]


def arguments(line, **env):
    """The arguments that `show` receives when bash runs the line, in a locale that knows no Unicode."""
    assert "\n" not in line
    script = f"show() {{ for word; do printf '%s\\0' \"$word\"; done; }}; {line}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, check=True, env={"LC_ALL": "C", **env})
    return done.stdout.decode().split("\0")[:-1]


def strictly(value):
    """Compares as JSON, in which 1, 1.0 and true all differ."""
    return json.dumps(value, sort_keys=True)


def make(project, sweep, *options, name="para"):
    (project / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    project("init", name, "--sweep", "sweep.yaml", *options)
    return project.enter(name)


def edit(farm, sweep):
    (farm / "sweep.yaml").write_text(yaml.safe_dump(sweep))


def table(farm):
    return [row for row in (farm / "table.dat").read_text().splitlines() if not row.startswith("#")]
