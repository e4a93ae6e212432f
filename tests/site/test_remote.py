import json
import os
import shlex
import shutil
import signal
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.site.ssh import SshTransport
from tests.site.beds import AWKWARD, PRINT_ARGS, alive, until, write

ROW = """echo "$(cat ../../version) $KEY" >out; echo '{"loss": 0.5}' >>"$FARM_METRICS\""""


def test_submit_there_and_read_the_results_here(project, cluster):
    write(project.root / "version", "v1")
    write(project.root / ".env", "KEY=from-dotenv\n")
    project.init(ROW, ROW)
    assert "send it with `farm --host narval push`" in cluster.farm("status", code=2).stderr
    cluster.farm("submit", "1", "--wait")
    assert json.loads(cluster.farm("status", "--json").stdout)["cases"]["done"] == 2
    assert (cluster.root / ".env").stat().st_mode & 0o777 == 0o600
    assert not (project.para / "RUN1").exists()

    # submit has numbered the table there, and the edit here starts from that.
    write(project.root / "version", "v2")
    with (project.para / "table.dat").open("a") as table:
        table.write(ROW + "\n")
    cluster.farm("submit", "1", "--wait")
    cluster.farm("pull")
    assert cluster.sshd.logins() == 1
    assert [project.result(case) for case in (1, 3)] == ["v1 from-dotenv", "v2 from-dotenv"]
    results = json.loads(project.farm("results", "--format", "json").stdout)
    assert [(row["state"], row["metrics"]) for row in results] == [("done", {"loss": 0.5})] * 3

    shutil.rmtree(cluster.para / "RUN1")  # scratch space is purged
    shutil.rmtree(min((cluster.para / ".farm/ledger").iterdir()))
    cluster.farm("pull")
    assert (project.states(), project.result(1)) == (["done"] * 3, "v1 from-dotenv")


def test_a_push_overwrites_nothing_that_was_written_there(project, cluster):
    for name in ("train.py", "scores.csv", "stale.py", "data/set", "odd [name]*\n'.py"):
        write(project.root / name, "laptop")
    project.init("echo cluster >out; echo cluster >../extra; echo cluster >../../scores.csv")
    cluster.farm("submit", "1", "--wait")
    cluster.farm("pull")
    assert (project.para / "extra").read_text() == "cluster\n"
    write(cluster.para / "extra", "grown")
    write(project.para / "RUN1/out", "laptop")
    (cluster.root / "data").rename(cluster.scratch / "data")
    (cluster.root / "data").symlink_to(cluster.scratch / "data")
    write(project.root / "data/more", "laptop")
    (project.root / "data/set").unlink()
    (project.root / "stale.py").unlink()
    (cluster.root / "train.py").unlink()

    def there(*names):
        return [(cluster.root / name).read_text().strip() for name in names]

    cluster.farm("push")
    assert there("para/RUN1/out", "para/extra", "scores.csv") == ["cluster", "grown", "cluster"]
    assert there("train.py", "data/set", "data/more", "odd [name]*\n'.py") == ["laptop"] * 4
    assert (cluster.root / "data").is_symlink()
    assert not (cluster.root / "stale.py").exists()

    write(project.root / "scores.csv", "laptop again")
    write(project.root / "train.py", "edited")
    assert "its own version of scores.csv" in cluster.farm("push", code=2).stderr
    assert there("scores.csv", "train.py") == ["cluster", "laptop"]
    cluster.farm("push", "--force")
    assert there("scores.csv", "train.py") == ["laptop again", "edited"]
    assert [path.read_text() for path in cluster.root.glob(".farm-replaced/*/scores.csv")] == ["cluster\n"]

    shutil.rmtree(project.para)
    project.init("true")
    assert "another farm of the same name" in cluster.farm("push", "--force", code=2).stderr


def test_a_pull_keeps_edits_and_never_mixes_two_histories(project, cluster):
    project.init('echo "$HOME" >out; touch "made-$RANDOM$RANDOM"', "true")
    project.farm("submit", "1", "--wait")
    cluster.farm("submit", "1", "--wait")
    project.configure("# edited here")
    write(cluster.para / "farm.toml", "# edited there")
    cluster.farm("pull")
    assert project.result(1) == str(cluster.home)
    assert [path.read_text().strip() for path in project.para.glob("OLD/*/RUN1/out")] == [project.env["HOME"]]
    assert (project.para / "farm.toml").read_text() == "# edited here"
    cluster.farm("pull", "--force")
    assert (project.para / "farm.toml").read_text() == "# edited there"

    cluster.farm("submit", "1", "--wait", "--fresh")
    write(cluster.root / "outputs/model", "weights")
    cluster.farm("pull")
    cluster.farm("pull", "../outputs")
    assert sorted(os.listdir(project.para / "RUN1")) == sorted(os.listdir(cluster.para / "RUN1"))
    assert project.states() == ["done", "done"]
    assert (project.root / "outputs/model").read_text() == "weights"


def test_only_code_is_sent_and_the_commit_goes_with_it(project, cluster):
    for name in ("a.py", "runs/x", "corpus/x", "venv/pyvenv.cfg", "notes.md"):
        write(project.root / name, "")
    write(project.root / ".gitignore", "runs/\ncorpus/\npara/\n")
    project.git("init", "-q")
    project.git("add", "a.py")
    project.git("commit", "-qm", "start")
    remote = 'directory = "$SCRATCH/a b/{project}"\nexclude = ["*.md"]\ninclude = ["corpus"]'
    project.init(settings=f"[code]\nsnapshot = true\n[remote]\n{remote}")
    assert project.git("rev-parse", "HEAD")[:10] in cluster.farm("snapshot").stderr
    there = cluster.scratch / "a b/my project"
    assert {path.name for path in there.iterdir()} == {"a.py", "corpus", "para", ".gitignore", ".farm-push.json"}
    assert cluster.farm("-C", there / "para", "config", "code.snapshot").stdout == "true\n"


def test_arguments_streams_and_the_exit_code_cross(project, cluster):
    project.init()
    write(cluster.ssh_config, cluster.ssh_config.read_text() + " ControlMaster auto\n ControlPath /tmp/farm-test-%C\n")
    assert cluster.farm("exec", "--", *PRINT_ARGS, *AWKWARD, code=7).stdout.split("\0")[:-1] == AWKWARD
    assert cluster.farm("exec", "--", "cat", input="typed").stdout == "typed"
    assert "ControlPath" not in (cluster.home.parent / "ssh.calls").read_text()  # the user's own is used
    assert cluster.sshd.logins() == 1


def test_a_dropped_connection_harms_nothing(project, cluster):
    project.init("touch started; until [ -e ../go ]; do sleep 0.1; done")
    with project.start("--host", "narval", "submit", "1", "--wait", stderr=subprocess.PIPE) as waiting:
        until((cluster.para / "RUN1/started").exists)
        cluster.farm("pull")  # of a running farm
        command = ["exec", "--", "sh", "-c", "echo $$; exec sleep 600"]
        with project.start("--host", "narval", *command, stdout=subprocess.PIPE) as attached:
            pid = attached.stdout.readline()
            cluster.hang_up()
        assert "Jobs go on" in waiting.stderr.read()
    until(lambda: not alive(pid))
    (cluster.para / "go").touch()
    cluster.farm("wait")

    # Cut off in the middle of a file, which is then edited again.
    write(project.root / "big", "first")
    cluster.farm("push")
    (project.root / "big").write_bytes(os.urandom(5_000_000))
    slow = write(project.top / "bin/rsync", '#!/bin/sh\nexec /usr/bin/rsync --bwlimit=50 "$@"\n', executable=True)
    with project.start("--host", "narval", "push", start_new_session=True) as pushing:
        until(lambda: list(cluster.root.glob(".big.*")))
        os.killpg(pushing.pid, signal.SIGKILL)
    assert (cluster.root / "big").read_text() == "first"
    slow.unlink()
    write(project.root / "big", "third")
    cluster.farm("push")
    cluster.farm("pull")
    assert ((cluster.root / "big").read_text(), project.states()) == ("third", ["done"])


def test_a_missing_farm_or_host_is_named(project, cluster):
    project.init(settings='[remote]\ncommand = "~/nope/farm"')
    assert "set remote.command" in cluster.farm("submit", "1", code=2).stderr
    assert "needs --host" in project.farm("push", code=2).stderr
    cluster.close()
    assert "cannot log in to narval" in cluster.farm("status", code=2).stderr


@pytest.mark.quick
@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh"])
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.sampled_from(AWKWARD) | st.text("a '\"\\!$`\n%#{}~"), min_size=1, max_size=3))
def test_any_login_shell_passes_a_script_on(shell, words):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    command = SshTransport("host").command(shlex.join([*PRINT_ARGS, *words]))[-1]
    done = subprocess.run([shell, "-f", "-c", command], capture_output=True, text=True)
    assert done.stdout.split("\0")[:-1] == words
