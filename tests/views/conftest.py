"""Finished farms that the tests only read, each run once."""

import shutil
import subprocess
import tempfile

import pytest

from tests.harness import Place, until, user_environment
from tests.views.browser import Browser, find_chromium
from tests.views.samples import ODD_PROGRAM, ODD_SWEEP, PROGRAM, SECRET, SWEEP, run_sweep


def _project(tmp_path_factory):
    home = tmp_path_factory.mktemp("views")
    (home / "a project").mkdir()
    return Place(home / "a project", user_environment(home))


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    return run_sweep(_project(tmp_path_factory), SWEEP, PROGRAM, code=1)


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """Its parameters, metrics and output look like markup, formulas and terminal codes, and hold a secret."""
    project = _project(tmp_path_factory)
    (project / ".env").write_text(f"HF_TOKEN={SECRET}\n")
    return run_sweep(project, ODD_SWEEP, ODD_PROGRAM, code=1)


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile)
        yield browser
        browser.close()


class Terminal:
    def __init__(self, socket):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", socket]

    def __call__(self, *args, env=None):
        return subprocess.run([*self._tmux, *map(str, args)], env=env, capture_output=True, encoding="utf-8").stdout

    def start(self, place, name, command):
        """The command's exit status appears after it."""
        script = f'{command}; echo "exit $?"; read -r'
        window = ["-d", "-s", name, "-x", 80, "-y", 24, "-c", place.path]
        self("new", *window, "bash", "-c", script, env=place.env | {"LC_ALL": "C.UTF-8"})

    def showing(self, name, *words):
        """The screen, once it shows these."""

        def look():
            screen = self("capture-pane", "-p", "-t", name)
            return all(word in screen for word in words) and screen

        return until(look)


@pytest.fixture
def terminal():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with tempfile.TemporaryDirectory() as directory:  # a socket's path must be short
        terminal = Terminal(f"{directory}/socket")
        yield terminal
        terminal("kill-server")
