"""The jobs that follow the workers: the successor, which looks at the farm after each round, and final.sh."""

import shutil
from dataclasses import replace
from pathlib import Path

import farm_templates
from farm.backends.base import Backend
from farm.backends.directives import options, read_script, resources, script_args
from farm.errors import FarmError, say, warn
from farm.manager.dispatch import dispatch
from farm.store.farm_log import note
from farm.store.files import publish_directory
from farm.store.layout import Layout
from farm.store.state import Census, State
from farm.store.submissions import Role, Submission, new_token

PLACEHOLDER_ACCOUNTS = ("your_account_name", "def-yourlab", "def-someuser", "def-account", "")


def ensure_successor(backend: Backend, workers: Submission, census: Census, own: str = "") -> None:
    """Keep one at a time. Call with the submit lease held; `own` is the token of a successor that calls."""
    successors = {job.token for job in census.jobs_of("successor")} - {own}
    if any(s.token in successors and (s.auto or not workers.auto) for s in census.submissions):
        return
    try:
        _start(backend, workers, "successor", backend.layout.resubmit_script.name, census)
    except FarmError as error:
        note(backend.layout, f"No job will follow this round: {error}")
        warn(f"the workers are submitted, but no job will follow them, so resubmit by hand. {error}")


def claim_final(state: State) -> bool:
    """True for one caller only, once every case has succeeded. Only new work makes it true again."""
    layout, counts = state.layout, state.counts()
    if not layout.final_script.exists() or counts["done"] + counts["pruned"] < counts["total"] or state.running:
        return False
    return publish_directory(_final_marker(layout, state), {"claimed": b""})


def _final_marker(layout: Layout, state: State) -> Path:
    return layout.state / f"final.{max(state.history.batches, default=0)}"


def start_final(backend: Backend, workers: Submission, state: State) -> None:
    if not claim_final(state):
        return
    try:
        _start(backend, workers, "final", backend.layout.final_script.name, Census())
    except FarmError as error:
        shutil.rmtree(_final_marker(backend.layout, state))
        note(backend.layout, f"final.sh could not be submitted: {error}")
        raise
    note(backend.layout, "Every case has succeeded: submitted final.sh.")
    say("Every case has succeeded: submitted final.sh.")


def _start(backend: Backend, workers: Submission, role: Role, script: str, census: Census) -> None:
    layout = backend.layout
    if role == "successor" and not layout.resubmit_script.exists():
        shutil.copy(Path(farm_templates.__file__).with_name(script), layout.resubmit_script)
    text = read_script(layout.root / script)
    theirs, own = options([*script_args(read_script(layout.job_script)), *workers.args]), options(script_args(text))
    if own.get("account", "").lower() in PLACEHOLDER_ACCOUNTS:
        own.pop("account", None)

    def submission(*names: str) -> Submission:
        args = [f"--{name}={theirs[name]}" for name in names if theirs.get(name) and name not in own]
        needs = resources(text, args)
        changes = {"count": 1, "args": args, "time_limit": needs.seconds, "gpus": needs.gpus, "job_id": None}
        return replace(workers, token=new_token(), role=role, script=script, **changes)  # type: ignore[arg-type]

    after = census.jobs_of("workers")
    try:  # the workers' partition may be for GPU jobs only, so it is the second choice
        dispatch(backend, submission("account", "clusters"), after)
    except FarmError:
        if not theirs.keys() & {"partition", "qos"}:
            raise
        dispatch(backend, submission("account", "clusters", "partition", "qos"), after)
