"""A farm at a glance, as data."""

import re
import signal
import time
from collections import Counter
from dataclasses import asdict
from itertools import islice
from typing import Any

from farm.manager.looking import Observer
from farm.manager.publishing import dashboard_url
from farm.manager.selection import counted, format_ids
from farm.store.planning import sample_durations
from farm.store.records import EXIT, FAILED, SIGNAL, Record
from farm.store.state import State, positions_of

_FAILURES_READ = 20_000
_IDS_SHOWN = 1000
_CAUSES = {
    "case_timeout": "case time-out",
    "no_status": "single_case.sh wrote no status",
    "time_limit": "job time limit",
}


def status_of(observer: Observer, state: State) -> dict[str, Any]:
    counts = state.counts()
    jobs = Counter(job.state for job in state.census.jobs_of("workers"))
    return {
        "cases": counts,
        "jobs": {"queued": jobs["queued"], "running": jobs["running"]},
        "active": state.active,
        "auto": bool(state.census.jobs_of("successor")),
        "seconds_left": _seconds_left(state, counts),
        "failures": failures_of(state),
        "waiting_for": dict(Counter(job.reason for job in state.census.jobs_of("workers") if job.reason)),
        "dashboard": dashboard_url(state.layout),
        "warnings": _warnings(observer, state),
        "next": _next_command(state, counts),
    }


def jobs_of(state: State) -> list[dict[str, Any]]:
    """The live ones."""
    submissions = {submission.token: submission for submission in state.census.submissions}
    cases: dict[tuple[str, int], list[int]] = {}
    for case_id in sorted(state.running):
        about = state.history.worker_of(case_id).about
        cases.setdefault((about["token"], about["index"]), []).append(case_id)
    return [
        {name: value for name, value in asdict(job).items() if name not in ("token", "index")}
        | {"role": submissions[job.token].role, "backend": submissions[job.token].backend}
        | {"cases": cases.get((job.token, job.index), [])}
        for job in sorted(state.census.jobs, key=lambda job: (job.token, job.index))
    ]


def cause_of(record: Record) -> str:
    if record.reason == EXIT:
        return f"exit code {record.exit_code}"
    if record.reason == SIGNAL:
        return (
            f"signal {signal.Signals(record.signal).name if record.signal in list(signal.Signals) else record.signal}"
        )
    return _CAUSES.get(record.reason or "", (record.reason or "").replace("_", " "))


def failures_of(state: State) -> list[dict[str, Any]]:
    """Grouped by cause and by last line of output, numbers aside. Largest group first."""
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    for position in islice(positions_of(state.codes, FAILED), _FAILURES_READ):
        record = state.history.latest(state.catalog.ids[position])
        cause, line = cause_of(record), record.extra.get("line") or record.extra.get("note", "")
        key = cause, re.sub(r"[-+]?\d[\d.]*(e[-+]?\d+)?", "0", line) if record.reason == EXIT else ""
        group = groups.setdefault(key, {"cause": cause, "line": line, "count": 0, "cases": []})
        group["count"] += 1
        if group["count"] <= _IDS_SHOWN:
            group["cases"].append(record.id)
    return sorted(groups.values(), key=lambda group: -group["count"])


def _seconds_left(state: State, counts: dict[str, int]) -> float | None:
    slots = sum(worker.about.get("slots", 1) for worker in state.live_workers.values())
    if not slots or not (durations := sample_durations(state)):
        return None
    mean, now = sum(durations) / len(durations), time.time()
    rests = [max(0.0, mean - (now - state.history.latest(case_id).started)) for case_id in state.running]
    longest = max([*rests, mean if counts["pending"] else 0.0])
    return round(float(max(longest, (counts["pending"] * mean + sum(rests)) / slots)), 1)


def _warnings(observer: Observer, state: State) -> list[str]:
    warnings = [f"{why} Its jobs are taken as alive." for why in state.census.silence]
    if state.missing:
        warnings.append(
            f"The records of {counted(len(state.missing), 'worker')} are missing from .farm/ledger, so cases that "
            "they ran show as pending. Was the scratch space purged?"
        )
    if changed := observer.source.changes.changed:
        warnings.append(f"Rows changed since the last submit, to be run again: {format_ids(changed)}.")
    if not state.active and state.counts()["done"] < state.catalog.count:
        warnings += _last_jobs_trouble(state)
    return warnings


def _last_jobs_trouble(state: State) -> list[str]:
    last = next((s for s in reversed(state.census.submissions) if s.role == "workers"), None)
    if last is None or (state.batch and state.batch.header.stopped):
        return []
    workers = [worker for worker in state.history.workers if worker.about.get("token") == last.token]
    if not workers and 0 in state.codes:
        return ["The last jobs ended before a worker started. Their output in OUTPUT/ should say why."]
    exits = [worker.left for worker in workers if worker.left and worker.left["reason"] in ("retired", "error")]
    troubles = Counter((left["reason"], left["note"].rstrip(".")) for left in exits)
    return [
        f"{counted(count, 'worker')} {'retired' if reason == 'retired' else 'stopped'}: {why}."
        for (reason, why), count in troubles.most_common(3)
    ]


def _next_command(state: State, counts: dict[str, int]) -> str:
    if state.active:
        return "farm wait"
    if counts["done"] + counts["pruned"] == counts["total"]:
        return "farm best" if state.layout.sweep.exists() else "farm results"
    if any(submission.request for submission in state.census.submissions):
        return "farm resubmit"
    return f"farm {'re' * (counts['pending'] < counts['total'])}submit {min(4, counts['total'])}"
