"""submit and resubmit: queue cases, and start workers for them."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain

from farm.backends import default_backend, make_backend
from farm.backends.base import Backend
from farm.backends.directives import Resources, read_script, resources, setting_args, without
from farm.errors import FarmError, say, warn
from farm.manager.checks import check_before_submit, whole_node
from farm.manager.dispatch import dispatch, interrupts_deferred
from farm.manager.followers import ensure_successor, start_final
from farm.manager.looking import Observer
from farm.manager.publishing import before_submit, project_of
from farm.manager.selection import Ids, counted, format_ids, select
from farm.settings import load_settings
from farm.site.environment import prepare_submission
from farm.store.adoption import adopt
from farm.store.farm_log import note
from farm.store.files import lease
from farm.store.hints import clear_hints
from farm.store.layout import Layout
from farm.store.planning import Plan, commit, plan_for, refuse_if_purged
from farm.store.records import FAILED, INTERRUPTED, PENDING, STATES, Tally
from farm.store.source import Source
from farm.store.state import State, positions_of
from farm.store.submissions import Submission, new_token, read_submissions
from farm.worker.signals import signal_number

ONE_JOB_PER_CASE = -1


@dataclass(frozen=True)
class Request:
    """What the user asked for. None is what they left open."""

    workers: int | None = None
    auto: bool | None = None
    slots: int | None = None
    preload: Sequence[str] | None = None
    backend: str | None = None
    sbatch_args: Sequence[str] = ()


@dataclass(frozen=True)
class Submitted:
    jobs: int = 0
    cases: int = 0
    job_id: str | None = None
    preview: str = ""  # of a dry run


@dataclass(frozen=True)
class Round:
    """One submission's way of choosing cases."""

    choose: Callable[[State], Plan | None]
    fresh: bool = False
    top_up: bool = False  # the number of workers asked for includes those that live
    idle_rounds: int = 0
    follows: str = ""  # the token of the successor that starts it


def submit(layout: Layout, request: Request, fresh: bool = False, dry_run: bool = False) -> Submitted:
    def untried(state: State) -> Plan:
        if fresh and (state.live_workers or state.census.jobs_of("workers")):
            raise FarmError("Jobs of this farm are still live. Stop them with `farm kill` before starting afresh.")
        return _asked_for(state, positions_of(state.outcomes, PENDING))

    return start_round(layout, request, Round(untried, fresh), dry_run)


def resubmit(
    layout: Layout, request: Request, cases: Ids | None = None, states: Sequence[str] = (), dry_run: bool = False
) -> Submitted:
    if unknown := set(states) - (set(STATES) - {"running"}):
        raise FarmError(f"Cannot resubmit cases in the state {unknown.pop()!r}.")
    named = cases if cases is None or isinstance(cases, str) else list(cases)

    def unfinished(state: State) -> Plan:
        codes = [STATES.index(name) for name in states] or [INTERRUPTED, PENDING, FAILED]
        if named is None:
            return _asked_for(state, chain.from_iterable(positions_of(state.outcomes, code) for code in codes))
        positions = [state.catalog.require(case_id) for case_id in select(state.catalog, named)]
        return _asked_for(state, (p for p in positions if not states or state.outcomes[p] in codes), only=True)

    return start_round(layout, _repeat(layout, request), Round(unfinished, top_up=request.workers is None), dry_run)


def _repeat(layout: Layout, request: Request) -> Request:
    last = next((s for s in reversed(read_submissions(layout)) if s.role == "workers" and s.request), None)
    if last is None:
        if request.workers is None:
            raise FarmError("This farm has not been submitted yet. Say how many workers: `farm resubmit 4`.")
        return request
    if request.workers is not None:
        return replace(request, backend=request.backend or last.request["backend"])
    given = {name: value for name, value in asdict(request).items() if value not in (None, (), [])}
    return Request(**{**last.request, **given})


def _asked_for(state: State, positions: Iterable[int], only: bool = False) -> Plan:
    # On an idle farm, what is left in the queue is from a request that is over.
    plan = plan_for(state, positions, carry=state.active or not only)
    plan.skip = []
    if not state.active:
        plan.since = state.batch.number + 1 if state.batch else 1
    # A case that has failed before says nothing about the worker on which it fails again.
    plan.tallies = {
        state.catalog.ids[position]: Tally(forgiven=True) for position in positions_of(state.outcomes, FAILED)
    }
    return plan


def start_round(layout: Layout, request: Request, round_: Round, dry_run: bool = False) -> Submitted:
    backend, submission, needs = _prepare(layout, request)
    settings = backend.settings
    observer = Observer(layout, settings)
    state = observer.look(fresh=round_.fresh)
    _report(observer.source_for(state.batch, round_.fresh), state)
    refuse_if_purged(state)
    plan = round_.choose(state) or Plan()
    if plan.positions:
        submission = replace(submission, count=_job_count(backend, submission, state, plan, round_.top_up))
        check_before_submit(layout, settings, submission.args, bool(request.auto))
    if dry_run:
        return _preview(backend, submission, needs, plan)
    if not plan.positions:
        say(_nothing_to_do(state))
        if layout.final_script.exists() or request.auto:
            adopt(layout, settings)
            with lease(layout.lease, "another submit"):
                _follow_up(backend, submission, observer, round_.follows)
        return Submitted()

    backend.check(submission)
    with contextlib.ExitStack() as stack:
        if not layout.identity.exists():
            adopt(layout, settings)
            observer = Observer(layout, settings)
        site = prepare_submission(layout, settings, project_of(layout), False)
        before_submit(layout, settings)
        stack.enter_context(lease(layout.lease, "another submit"))
        stack.enter_context(interrupts_deferred())
        if len(read_submissions(layout)) != len(state.census.submissions):  # somebody else was quicker
            state = observer.look(fresh=round_.fresh)
            plan = round_.choose(state) or Plan()
            submission = replace(submission, count=_job_count(backend, submission, state, plan, round_.top_up))
        number = state.batch.number if state.batch else 0
        submission = replace(submission, site=site, batch=number, idle_rounds=round_.idle_rounds)
        submitted = _launch(backend, submission, observer, state, plan, round_)
        if submitted.jobs:
            say(_cost(submitted.jobs, needs))
        _follow_up(backend, submission, observer, round_.follows)
    return submitted


def _prepare(layout: Layout, request: Request) -> tuple[Backend, Submission, Resources]:
    if request.workers is None or (request.workers < 1 and request.workers != ONE_JOB_PER_CASE):
        raise FarmError(f"Cannot start {request.workers} workers. Give 1 or more, or -1 for one job per case.")
    overrides = {"case.slots": request.slots, "job.backend": request.backend}
    settings = load_settings(layout.root, overrides | {"case.preload": list(request.preload or ()) or None})
    signal_number(settings.case.signal)
    if settings.case.slots < 1:
        raise FarmError(f"A job needs at least one slot, not {settings.case.slots}.")
    name, script = default_backend(settings), read_script(layout.job_script)
    node_args, slots = whole_node(settings, script)
    settings = replace(settings, job=replace(settings.job, backend=name), case=replace(settings.case, slots=slots))  # type: ignore[arg-type]
    args = [*setting_args(settings, script), *node_args, *request.sbatch_args]
    needs = resources(script, args)
    again = replace(request, sbatch_args=without(request.sbatch_args, "dependency", "begin", "hold"))
    submission = Submission(
        new_token(), name, "workers", layout.job_script.name, args=args, settings=settings.to_dict(),
        request=asdict(again), auto=bool(request.auto), time_limit=needs.seconds, gpus=needs.gpus,
    )  # fmt: skip
    return make_backend(name, layout, settings), submission, needs


def _report(source: Source, state: State) -> None:
    if not source.catalog.count:
        raise FarmError(f"{state.layout.table} has no rows. Write one command on each line.")
    if source.note:
        warn(source.note)
    if changed := source.changes.changed:
        say(f"Changed rows run again: {format_ids(changed)}. `farm cases --old` shows their earlier results.")
    if removed := source.changes.removed:
        say(f"No longer in the table: {format_ids(removed)}. `farm cases --old` shows their results.")
    if busy := [case_id for case_id in changed if case_id in state.running]:
        warn(f"the old rows of {format_ids(busy)} are still running. Resubmit when they have ended.")


def _nothing_to_do(state: State) -> str:
    counts = state.counts()
    if counts["done"] + counts["pruned"] == counts["total"]:
        return f"Nothing to do: all {counted(counts['total'], 'case')} finished."
    summary = ", ".join(f"{counts[name]:,} {name}" for name in STATES if counts[name])
    hint = " `farm resubmit` retries those that did not succeed." if counts["failed"] + counts["interrupted"] else ""
    return f"Nothing to do: {summary}.{hint}"


def _job_count(backend: Backend, submission: Submission, state: State, plan: Plan, top_up: bool) -> int:
    settings, live = backend.settings, len(state.census.jobs_of("workers"))
    useful = math.ceil(len(plan.positions) / settings.case.slots)
    count = useful if (asked := submission.request["workers"]) == ONE_JOB_PER_CASE else asked
    if top_up or asked == ONE_JOB_PER_CASE:  # newly queued cases get a worker, since the live ones may be about to end
        count = max(count - live, int(len(plan.positions) > len(state.queued)))
    if count > useful:
        say(f"{counted(useful, 'job')} will do for {counted(len(plan.positions), 'case')}.")
        count = useful
    limits = [(max(0, settings.job.max_jobs - live), f"NJOBS_MAX={settings.job.max_jobs}"), backend.most_jobs()]
    for most, name in filter(None, limits):
        if count > most:
            warn(f"{name} leaves room for {counted(most, 'job')}, not {count:,}. The workers will share all the cases.")
            count = most
    return int(count)


def _launch(
    backend: Backend, submission: Submission, observer: Observer, seen: State, plan: Plan, round_: Round
) -> Submitted:
    layout, cases, slots = backend.layout, len(plan.positions), backend.settings.case.slots
    jobs = submission.count + len(seen.census.jobs_of("workers"))
    if submission.request["workers"] == ONE_JOB_PER_CASE and jobs * slots >= cases:
        submission = replace(submission, one_case=True)

    def choose(state: State) -> Plan | None:
        refuse_if_purged(state)
        unchanged = not state.history.workers and not state.batch  # spares a large first submit a second plan
        if chosen := plan if unchanged else round_.choose(state):
            chosen.workers = jobs * slots
        return chosen

    def queue() -> None:
        if not seen.active:
            clear_hints(layout)
        commit(layout, observer.history, seen.census, choose, lambda batch: observer.source_for(batch, round_.fresh))

    if not submission.count:
        queue()
        say(f"{counted(cases, 'case')} queued for the {counted(jobs, 'live job')}.")
        return Submitted(cases=cases)
    submission = dispatch(backend, submission, queue=queue)
    named = f" as job {submission.job_id}" if submission.job_id else ""
    message = f"{counted(submission.count, 'job')} for {counted(cases, 'case')} to {submission.backend}{named}."
    note(layout, f"Submitted {message}")
    say(f"Submitted {message}" if submission.job_id else f"Sent {message}")
    return Submitted(submission.count, cases, submission.job_id)


def _follow_up(backend: Backend, submission: Submission, observer: Observer, own: str) -> None:
    if backend.carries_on or not (submission.auto or backend.layout.final_script.exists()):
        return
    state = observer.look()
    if state.census.jobs_of("workers") or state.live_workers or len(state.queued):
        ensure_successor(backend, submission, state.census, own)
    else:
        start_final(backend, submission, state)


def _preview(backend: Backend, submission: Submission, needs: Resources, plan: Plan) -> Submitted:
    if not plan.positions:
        say("Nothing to do.")
        return Submitted()
    site = prepare_submission(backend.layout, backend.settings, project_of(backend.layout), True)
    cases, text = len(plan.positions), backend.describe(replace(submission, site=site))
    cost = _cost(submission.count, needs) + (" That is for each round of --auto." if submission.auto else "")
    summary = f"# {counted(submission.count, 'job')} for {counted(cases, 'case')} on {submission.backend}. {cost}\n"
    return Submitted(submission.count, cases, preview=text + summary)


def _cost(jobs: int, needs: Resources) -> str:
    if needs.seconds is None:
        return "The jobs have no time limit of their own."
    hours = jobs * needs.seconds / 3600
    cpu, gpu = (f"{round(hours * each, 2):,.12g}" for each in (needs.cpus, needs.gpus))
    return f"At most {cpu} CPU-hours and {gpu} GPU-hours."
