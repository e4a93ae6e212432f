import os
import time

from tests.harness import until
from tests.meta.farms import case_script, contents, half_finished, meta_farm, numbered, ran, status_lines, write

HALF = {1: "done", 2: "failed", 3: "pending", 4: "done", 5: "pending"}


def test_looking_writes_nothing(project):
    farm = half_finished(project)
    before = contents(farm.path)
    assert farm.states() == HALF
    assert farm.counts() == {"done": 2, "failed": 1, "pending": 2}
    assert farm.run("Status.run", "-f").stdout == "1 0\n4 0\n2 3\n"
    for command in (["query.run"], ["list.run"], ["farm", "doctor"], ["resubmit.run", "2", "--dry-run"]):
        farm.run(*command)
    assert contents(farm.path) == before


def test_a_bare_resubmit_runs_only_what_is_left(project):
    farm = half_finished(project, {"MISC/SQARGS": "--mem=200M\n"})
    table = (farm / "table.dat").read_bytes()
    assert "2 --mem=200M" in farm.run("resubmit.run", "--wait").stderr
    assert ran(farm) == [2, 3, 5]
    assert [row.split()[0] for row in (farm / "table.dat_").read_text().splitlines()] == ["2", "3", "5"]
    assert [case["attempts"] for case in farm.cases()] == [1, 2, 1, 1, 1]
    assert len(farm.run("list.run").stdout.splitlines()) == 2
    assert (farm / "table.dat").read_bytes() == table
    assert (farm / "RUN1/result").exists() and (farm / "RUN2/checkpoint").exists()


def test_submit_run_starts_from_scratch_and_keeps_the_history(project):
    farm = half_finished(project, {"STATUSES/status.800_1": "2 0\n3 0\n5 0\n", "table.dat_": "2 old\n"})
    farm.run("submit.run", 2, "--wait")
    assert ran(farm) == [1, 2, 3, 4, 5]
    assert status_lines(farm) == [f"{number} 0" for number in range(1, 6)]
    assert not (farm / "table.dat_").exists()
    assert (farm / "OLD/RUN1.1/result").read_text() == "from META"
    assert (farm / "OLD/STATUSES.1/status.700_2").read_text() == "2 3\n"
    assert [case["id"] for case in farm.cases("--old")] == [1, 2, 3, 4, 5]


def test_early_status_files_and_odd_lines(project):
    files = {"status.41": "1 0\r\n2 FAILED\r\n3", "status.txt": "3 0\n", "STATUSES/status._": "4 0\n"}
    farm = meta_farm(project, numbered("abcd"), files)
    assert farm.states() == {1: "done", 2: "failed", 3: "pending", 4: "pending"}


def test_an_appended_row_does_not_inherit_a_deleted_rows_result(project):
    files = {"STATUSES/status.7_1": "1 0\n2 0\n3 0\n4 0\n", "single_case.sh": case_script("echo $COMM\nSTATUS=0\n")}
    farm = meta_farm(project, ["1 1024 a", "3 1024 c", "1024 new"], files)
    cases = [(case["id"], case["state"], case["command"]) for case in farm.cases()]
    assert cases == [(1, "done", "1024 a"), (3, "done", "1024 c"), (5, "pending", "1024 new")]


def test_a_table_that_was_replaced_inherits_nothing(project):
    farm = half_finished(project)
    write(farm, {"table.dat": "".join(f"echo {number} >> ../ran\n" for number in range(11, 16))})
    os.utime(farm / "table.dat", (time.time() + 3600,) * 2)
    assert "has been replaced since META ran it" in farm("resubmit", "--wait").stderr
    assert ran(farm) == [11, 12, 13, 14, 15]


def test_a_numbered_table_that_is_newer_keeps_the_results_with_a_warning(project):
    farm = half_finished(project)
    os.utime(farm / "table.dat", (time.time() + 3600,) * 2)
    assert farm.states() == HALF
    assert "newer than META's results" in farm("resubmit", "--dry-run").stderr


def test_a_case_that_is_killed_leaves_no_line_and_runs_again(project):
    farm = meta_farm(project, ["echo 1 >> ../ran; until [ -e ../go ]; do sleep 0.1; done"])
    farm.run("submit.run", 1)
    until(lambda: ran(farm))
    farm.run("kill.run")
    assert (farm.states(), status_lines(farm)) == ({1: "interrupted"}, [])
    write(farm, {"go": ""})
    farm.run("resubmit.run", 1, "--wait")
    assert (ran(farm), status_lines(farm)) == ([1, 1], ["1 0"])


def test_cases_that_metas_last_resubmit_left_out_are_done(project):
    files = {"table.dat_": "2 b\n4 d\n", "MISC/N_cases": "2\n", "MISC/N_cases0": "4\n", "STATUSES/status.9_1": "2 1\n"}
    farm = meta_farm(project, numbered("abcde"), files)
    assert farm.states() == {1: "done", 2: "failed", 3: "done", 4: "pending", 5: "pending"}
    write(farm, {"MISC/N_cases": "4\n"})  # as after a later submit.run
    assert farm.counts() == {"failed": 1, "pending": 4}


def test_final_sh_runs_once_in_all(project):
    final = {"final.sh": "#!/bin/bash\n#SBATCH -t 1\necho 99 >> ran\n", "STATUSES/status.800_1": "2 0\n3 0\n5 0\n"}
    farm = half_finished(project, final)
    assert "final.sh is taken to have run" in farm("resubmit", "--wait").stderr
    assert ran(farm) == []
    with open(farm / "table.dat", "a") as table:
        table.write("echo 6 >> ../ran\n")
    farm("resubmit", "--wait")
    assert until(lambda: len(ran(farm)) == 2) and ran(farm) == [6, 99]


def test_nothing_starts_beside_metas_live_jobs(cluster):
    farm = half_finished(cluster, {"job_script.sh": "#!/bin/bash\n#SBATCH -t 10\n#SBATCH --mem=100M\ntask.run\n"})
    job = farm.run("sbatch", "--parsable", "--hold", "--array=1-2", "job_script.sh").stdout.strip()
    write(farm, {"MISC/jobids": f"{job}\n"})
    try:
        before = contents(farm.path)
        for command in (["resubmit.run", 1], ["submit.run", 1], ["clean.run", "--yes"]):
            assert "META still has 2 live jobs" in farm.run(*command, code=2).stderr
        assert contents(farm.path) == before
        assert farm.run("list.run").stdout == f"{job}_1 queued\n{job}_2 queued\n"
        assert "META still has" in " ".join(farm.status()["warnings"])

        cluster.run("cp", "-a", "farm", "copy")
        cluster.enter("copy").run("kill.run")
        assert farm.run("list.run").stdout.count("queued") == 2
        farm.run("kill.run")
        until(lambda: farm.run("list.run").stdout == f"{job} finished\n")
    finally:
        farm.run("scancel", job, code=None)
    farm.run("resubmit.run", "--wait")
    assert ran(farm) == [2, 3, 5]
