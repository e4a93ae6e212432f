import json

import pytest

from farm.backends.own_commands import with_own_commands
from tests.harness import until
from tests.meta.farms import (
    CONFIG,
    JOB_SCRIPT,
    RESUBMIT_SCRIPT,
    WHOLE_NODE_JOB_SCRIPT,
    meta_farm,
    metas_commands,
    ran,
    status_lines,
    write,
)

# Each ends only when all three have started.
TOGETHER = ["touch ../here$RANDOM$$; until [ $(ls ../here* | wc -l) = 3 ]; do sleep 0.1; done"] * 3
WHOLE_NODE = CONFIG + "export WHOLE_NODE=1\nexport NWHOLE=3\n"


def test_a_whole_day_in_metas_words(project):
    project.run("farm_init.run", "day")
    farm = project.enter("day")
    write(farm, {"table.dat": "true\ntest -e ../fixed\nuntil [ -e ../go ]; do sleep 0.1; done\ntrue\n"})
    assert "usage: submit.run N" in farm.run("submit.run", code=2).stderr
    farm.run("submit.run", 1)
    until(lambda: farm.counts().get("failed"))
    assert farm.run("list.run").stdout.split()[1:] == ["running"]
    assert "running" in farm.run("query.run").stdout
    for command in (["resubmit.run", 1], ["submit.run", 1], ["clean.run", "--yes"]):
        assert "live" in farm.run(*command, code=2).stderr
    farm.run("prune.run")
    assert farm.status()["active"]
    farm.run("kill.run")
    assert farm.run("list.run").stdout.split()[1:] == ["finished"]
    assert farm.run("Status.run").stdout == "1 0\n2 1\n"

    write(farm, {"fixed": "", "go": ""})
    farm.run("resubmit.run", -1, "--wait")
    assert (farm / "table.dat_").read_text().splitlines()[::2] == ["2 test -e ../fixed", "4 true"]
    assert status_lines(farm) == ["1 0", "2 0", "2 1", "3 0", "4 0"]

    write(farm, {"table.dat": "false\ntrue\n"})
    farm.run("submit.run", 1, "--wait", code=1)
    assert farm.run("Status.run", "-f").stdout == "2 0\n1 1\n"
    assert status_lines(farm) == ["1 1", "2 0"]


def test_auto_and_final_sh_with_metas_module_loaded(cluster):
    theirs = metas_commands(cluster)
    load = f"module() {{ PATH={theirs}:$PATH; }}\nmodule load meta-farm\n"
    files = {
        "job_script.sh": JOB_SCRIPT.replace("task.run", f"{load}cd /\ntask.run"),
        "resubmit_script.sh": RESUBMIT_SCRIPT.replace("autojob.run", f"{load}autojob.run"),
        "config.h": CONFIG.replace("\n", "\r\n") + "export MINE=$((40 + 2))\r\n",
        "final.sh": "#!/bin/bash\n#SBATCH -t 1\n#SBATCH --mem=100M\necho 99 >> ran\n",
    }
    farm = meta_farm(cluster, ["echo $MINE >> ../ran", "echo $NJOBS_MAX >> ../ran"], files)
    said = farm.run("submit.run", 1, "-auto", "--mem=200M").stderr
    assert "job_script.sh, line 5: this puts META's own task.run first on PATH" in said
    farm("wait")
    assert ran(farm) == [42, 99, 998]
    assert "every case has succeeded" in (farm / "farm.log").read_text().lower()
    assert not (theirs / "was-called").exists()


def test_metas_task_run_on_path(project):
    theirs = metas_commands(project)
    script = JOB_SCRIPT.replace("task.run", f"export PATH={theirs}:$PATH\nexec task.run")
    farm = meta_farm(project, ["true"], {"job_script.sh": script})
    said = farm("submit", 1, "--wait", env={"PATH": f"{theirs}:{farm.env['PATH']}"}).stderr
    assert f"META's own {theirs}/task.run shadows" in said and "line 4: this puts META's own" in said
    assert not (theirs / "was-called").exists()
    write(farm, {"job_script.sh": JOB_SCRIPT.replace("task.run", f"{theirs}/task.run")})
    assert "is META's own" in farm("submit", 1, "--fresh", code=2).stderr


def check_whole_node(place, script, workers):
    farm = meta_farm(place, TOGETHER, {"config.h": WHOLE_NODE, "job_script.sh": script})
    assert "Submitted 1 job " in farm.run("submit.run", 2, "--wait").stderr
    first_lines = [path.read_text().splitlines()[0] for path in farm.path.glob(".farm/ledger/*/records")]
    assert [json.loads(line[2:])["slots"] for line in first_lines] == [3 // workers] * workers
    assert status_lines(farm) == ["1 0", "2 0", "3 0"]
    return farm


@pytest.mark.parametrize(("script", "workers"), [(JOB_SCRIPT, 1), (WHOLE_NODE_JOB_SCRIPT, 3)], ids=["plain", "loop"])
def test_whole_node(project, script, workers):
    check_whole_node(project, script, workers)


def test_whole_node_on_slurm(cluster):
    farm = check_whole_node(cluster, WHOLE_NODE_JOB_SCRIPT, 3)
    assert "--nodes=1 --cpus-per-task=3 --exclusive" in farm.run("submit.run", 1, "--dry-run").stdout


def test_several_workers_in_one_job(project):
    script = JOB_SCRIPT.replace("task.run", "task.run & task.run &\ntask.run\nwait\ntask.run")
    farm = meta_farm(project, TOGETHER, {"job_script.sh": script})
    farm("submit", 1, "--wait")
    assert [case["attempts"] for case in farm.cases()] == [1, 1, 1]


@pytest.mark.quick
@pytest.mark.parametrize(
    "line",
    ["@", "  @ &", "cd x && @ > log", "if a; then @; fi", "for i in 1 2; do @& done", "A=1 exec @", "srun -n 4 @ # go"],
)
def test_calls_are_bound_to_our_commands(line):
    assert with_own_commands(line.replace("@", "task.run")) == line.replace("@", '"$FARM_DIR"/.farm/bin/task.run')


@pytest.mark.quick
@pytest.mark.parametrize(
    "line",
    ["# task.run", "echo task.run", 'echo "a; task.run b"', "./task.run", "task.run.sh", "apptainer exec x task.run"],
)
def test_other_mentions_stay(line):
    assert with_own_commands(line) == line
