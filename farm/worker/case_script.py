"""A user's own single_case.sh, called as META calls it, and the status files of META's layout."""

import contextlib
import os
import re
import shlex
from pathlib import Path

import farm_templates
from farm.backends.directives import read_script
from farm.store.attempt import Attempt
from farm.store.batches import Batch
from farm.worker.job import JobContext
from farm.worker.launch import Launch


def _code_of(script: str) -> list[str]:
    return [line for line in map(str.strip, script.split("\n")) if line and not line.startswith("#")]


def is_edited(path: Path) -> bool:
    """While the script does what the shipped one does, the worker does that itself."""
    shipped = Path(farm_templates.__file__).with_name("single_case.sh")
    return path.exists() and _code_of(read_script(path)) != _code_of(read_script(shipped))


class CaseScript:
    def __init__(self, job: JobContext, scratch: Path) -> None:
        self._root, self._scratch = job.layout.root, scratch
        self._env = {"METAJOB_ID": job.id}
        stand_ins = {"ARRAY_JOB_ID": job.array_id, "ARRAY_TASK_ID": str(job.index), "JOB_ID": job.id}
        for name, value in stand_ins.items():  # META's scripts name their status file after these
            self._env[f"SLURM_{name}"] = os.environ.get(f"SLURM_{name}", value) if job.on_slurm else value
        names = dict.fromkeys(f"status.{name}" for name in (job.id, self._env["SLURM_JOB_ID"]))
        self._files = [folder / name for folder in (job.layout.statuses, self._root) for name in names]
        self._sizes: dict[int, list[int]] = {}

        script, path = read_script(job.layout.case_script), "./single_case.sh"
        if os.fsencode(script) != job.layout.case_script.read_bytes():
            (scratch / "single_case.sh").write_bytes(os.fsencode(script))
            path = str(scratch / "single_case.sh")
        first = script.partition("\n")[0]
        if first.startswith("#!") and not re.search(r"\bbash\s*$", first):
            self._call = [*first[2:].split(), path]
        else:  # sourced, as newer versions of META do, so it may end with `return` as well as `exit`
            self._call = ["bash", "-c", 'source "$0" "$@"', path]

    def launch(self, plain: Launch, attempt: Attempt, batch: Batch, position: int) -> Launch:
        table, line, count = batch.rows.table, position + 1, batch.header.rows
        if not batch.rows.row(position)[0]:  # a trial that was chosen after the table was frozen
            table, line, count = self._scratch / f"table{attempt.slot}", 1, 1
            table.write_bytes(os.fsencode(f"{attempt.id} {attempt.command}\n"))
        self._sizes[attempt.id] = [_size(path) for path in self._files]
        # Scripts use $1 unquoted, and the farm's own path may have spaces.
        name = table.relative_to(self._root) if table.is_relative_to(self._root) else table
        env = plain.env | self._env | {"N_cases": str(count), "FARM_WORKDIR": plain.cwd}
        return Launch("exec " + shlex.join([*self._call, str(name), str(line)]), str(self._root), env, plain.log)

    def status(self, case_id: int) -> tuple[str | None, bool]:
        """What the script wrote for the case, and whether that is in STATUSES/ already."""
        for path, size in zip(self._files, self._sizes.pop(case_id, ()), strict=False):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                file.seek(size)
                if found := re.findall(rb"(?m)^[ \t]*%d[ \t]+(\S+)" % case_id, file.read()):
                    return found[-1].decode(errors="replace"), path.parent != self._root
        return None, False


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


class StatusFile:
    """STATUSES/status.<job>, for users' own scripts. A view: its failure fails no case."""

    def __init__(self, job: JobContext) -> None:
        self._path = job.layout.statuses / f"status.{job.id}"
        self._lines: list[str] = []

    def add(self, case_id: int, status: int) -> None:
        self._lines.append(f"{case_id} {status}\n")

    def flush(self) -> None:
        if self._lines:
            with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
                file.write("".join(self._lines).encode())
                self._lines.clear()
