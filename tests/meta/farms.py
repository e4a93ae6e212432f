"""Farms as a user of META has them. The scripts follow META's contract, in this project's own words."""

import os

TAKE_ROW = """\
#!/bin/bash
[ -n "$N_cases" ] || N_cases=`wc -l < $1`
if [ $2 -gt $N_cases ]; then exit; fi
ROW=`sed -n $2p $1`
ID=`echo "$ROW" | cut -d" " -f1`
COMM=`echo "$ROW" | cut -d" " -f2-`
"""
NAME_JOB = "METAJOB_ID=${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}\n"
IN_OWN_FOLDER = 'mkdir -p RUN$ID\ncd RUN$ID\neval "$COMM"\nSTATUS=$?\ncd ..\n'
REPORT = "echo $ID $STATUS >> STATUSES/status.$METAJOB_ID\n"
EARLY_REPORT = "echo $ID $STATUS >> status.$SLURM_JOB_ID\n"

JOB_SCRIPT = "#!/bin/bash\n#SBATCH -t 0-00:10\n#SBATCH --mem=100M\ntask.run\n"
WHOLE_NODE_JOB_SCRIPT = """\
#!/bin/bash
#SBATCH -t 0-00:10
#SBATCH --mem=100M
if (($WHOLE_NODE==1)); then
  for ((core=0; core<$SLURM_CPUS_PER_TASK; core++)); do
    task.run &
  done
  wait
else
  task.run
fi
"""
RESUBMIT_SCRIPT = "#!/bin/bash\n#SBATCH -A Your_account_name\n#SBATCH -t 0-00:10\n#SBATCH --mem=100M\nautojob.run\n"
CONFIG = "export NJOBS_MAX=998\nexport dt_failed=5\nexport N_failed_max=5\nexport WHOLE_NODE=0\nexport NWHOLE=40\n"


def case_script(part=IN_OWN_FOLDER, report=REPORT):
    return TAKE_ROW + NAME_JOB + part + report


def numbered(rows):
    return [f"{number} {row}" for number, row in enumerate(rows, 1)]


def meta_farm(project, rows, files=None, name="farm"):
    """The five files, none of them executable. `files` replace them or add to them."""
    farm = project.enter(name)
    five = {
        "table.dat": "".join(f"{row}\n" for row in rows),
        "single_case.sh": case_script(),
        "job_script.sh": JOB_SCRIPT,
        "resubmit_script.sh": RESUBMIT_SCRIPT,
        "config.h": CONFIG,
    }
    write(farm, five | (files or {}))
    return farm


def write(farm, files):
    for name, content in files.items():
        (farm / name).parent.mkdir(parents=True, exist_ok=True)
        (farm / name).write_bytes(content.encode() if isinstance(content, str) else content)


def half_finished(project, files=None):
    """Of five cases, META has done 1 and 4, seen 2 fail, and never reached 3 and 5."""
    rows = numbered(f"echo {number} >> ../ran" for number in range(1, 6))
    left = {
        "STATUSES/status.700_1": "1 0\n4 1\n",
        "STATUSES/status.700_2": "2 3\n",
        "STATUSES/status.90_1": "4 0\n",
        "OUTPUT/slurm-701.out": "",
        "RUN1/result": "from META",
        "RUN2/checkpoint": "from META",
        "MISC/NP": "2\n",
        "MISC/N_cases0": "5\n",
        "MISC/N_cases": "5\n",
        "MISC/AUTO": "0\n",
        "MISC/SQARGS": "\n",
    }
    farm = meta_farm(project, rows, left | (files or {}))
    (farm / "TMP").symlink_to("/nonexistent/scratch")
    return farm


def ran(farm):
    return sorted(map(int, (farm / "ran").read_text().split())) if (farm / "ran").exists() else []


def status_lines(farm):
    return sorted(line for path in (farm / "STATUSES").iterdir() for line in path.read_text().splitlines())


def contents(root):
    """Every entry below `root`, with the bytes of each file."""
    paths = (root.joinpath(top, name) for top, folders, files in os.walk(root) for name in folders + files)
    return {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None for path in paths}


def metas_commands(project):
    """A folder like that of META's module. Its commands only leave a mark."""
    folder = project / "meta-bin"
    folder.mkdir()
    for name in ("task.run", "autojob.run", "submit.run"):
        (folder / name).write_text(f"#!/bin/bash\ntouch {folder}/was-called\n")
        (folder / name).chmod(0o755)
    return folder
