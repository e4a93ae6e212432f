"""`farm status` for people."""

from typing import Any

from farm.manager.selection import format_ids


def status_text(status: dict[str, Any]) -> str:
    cases, jobs = status["cases"], status["jobs"]
    lines = [
        f"{cases['total']} cases: " + ", ".join(f"{n} {name}" for name, n in cases.items() if n and name != "total")
    ]
    lines.append(f"jobs: {jobs['running']} running, {jobs['queued']} queued")
    lines += [f"waiting: {reason}" for reason in status["waiting_for"]]
    lines += [f"failed, {f['cause']}: {format_ids(f['cases'])}  {f['line']}" for f in status["failures"]]
    lines += [f"warning: {warning}" for warning in status["warnings"]]
    lines += [status["dashboard"]] if status["dashboard"] else []
    return "\n".join([*lines, f"next: {status['next']}"])
