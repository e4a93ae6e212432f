"""What environment variables cannot do for an unmodified W&B script inside a case."""

from __future__ import annotations

import functools
import inspect
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

OWN_SWEEP_ADVICE = """\
Under farm, sweep.yaml is the sweep and each case is one run of it. Change two lines:

    - sweep_id = wandb.sweep(sweep_config)
    - wandb.agent(sweep_id, function={function})
    + {function}()

and keep the sweep's configuration in a YAML file for `farm init DIR --sweep FILE`."""


def adapt(wandb: Any) -> None:
    if hasattr(wandb, "init") and hasattr(wandb, "sweep"):  # else it is some folder called wandb
        wandb.init = _adapted_init(wandb, wandb.init)
        wandb.sweep = _refusing(wandb.sweep, "sweep")
        wandb.agent = _refusing(wandb.agent, "agent")


def _say(message: str) -> None:
    print(f"farm: {message}", file=sys.stderr, flush=True)


def _refusing(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(original)
    def refusing(*args: Any, **kwargs: Any) -> Any:
        in_sweep = "FARM_SWEEP" in os.environ
        if "FARM_CASE_ID" in os.environ and (in_sweep or name == "sweep"):
            function = getattr(kwargs.get("function"), "__name__", "train")
            _say(f"every case would start a sweep of its own.\n{OWN_SWEEP_ADVICE.format(function=function)}")
            # In a plain table this wastes nothing but the dashboard, as long as it can work at all.
            if in_sweep or os.environ.get("WANDB_MODE") != "online":
                sys.exit(
                    f"farm: wandb.{name}() inside a case; call {function}() in place of wandb.sweep and wandb.agent"
                )
        return original(*args, **kwargs)

    return refusing


def _adapted_init(wandb: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    runs: list[Any] = []

    @functools.wraps(original)
    def init(*args: Any, **kwargs: Any) -> Any:
        directory = os.environ.get("FARM_TRACKING_DIR")
        if directory is None:
            return original(*args, **kwargs)
        if args:
            kwargs = dict(inspect.signature(original).bind(*args, **kwargs).arguments)
        if kwargs.get("dir") and os.fspath(kwargs["dir"]) != directory:
            _say(f"W&B's files go to {directory}/wandb, where farm reads them, and not to {kwargs['dir']}")
        kwargs["dir"] = directory
        _choose_id(kwargs, len(runs))
        run = _start(wandb, original, kwargs)
        if not any(run is earlier for earlier in runs):
            runs.append(run)
            _keep_dropped_rows(wandb, run)
        return run

    return init


def _choose_id(kwargs: dict[str, Any], earlier_runs: int) -> None:
    if "FARM_SWEEP" in os.environ:
        # W&B ignores these in a sweep, but does not know of one that has yet to be created.
        for name in ("id", "project", "entity"):
            kwargs.pop(name, None)
        kwargs["resume"] = "allow"
    elif kwargs.get("fork_from") or kwargs.get("resume_from"):
        os.environ.pop("WANDB_RESUME", None)  # W&B refuses the two together
    elif not kwargs.get("id") and "WANDB_RUN_ID" in os.environ:
        # Folds and ranks would have been runs of their own outside a farm.
        rank = os.environ.get("RANK", "0")
        suffix = (f"-rank{rank}" if rank != "0" else "") + (f"-{earlier_runs + 1}" if earlier_runs else "")
        if suffix:
            kwargs["id"] = os.environ["WANDB_RUN_ID"] + suffix


def _start(wandb: Any, init: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """Offline if the service has gone away since the worker looked."""
    if os.environ.get("WANDB_MODE") != "online" or kwargs.get("mode") not in (None, "online"):
        return init(**kwargs)
    cause = "it does not answer"
    if _answers():
        try:
            return init(**kwargs)
        except (wandb.errors.CommError, wandb.errors.UsageError) as error:  # the second, for a missing key
            if kwargs.get("resume") in ("must", "never"):  # the script wants to hear of it
                raise
            cause = str(error)
            if wandb.run is None:
                wandb.teardown()
    _say(f"W&B is offline for this case ({cause}); `farm sync` uploads the run")
    return init(**{**kwargs, "mode": "offline"})


def _answers() -> bool:
    import urllib.error
    import urllib.request

    timeout = float(os.environ.get("FARM_WANDB_TIMEOUT", 5))
    answered = threading.Event()

    def knock() -> None:
        try:
            urllib.request.urlopen(f"{os.environ['WANDB_BASE_URL']}/graphql", b"{}", timeout).close()
        except urllib.error.HTTPError as error:
            if error.code >= 500:
                return
        except OSError as error:
            if "SSL" not in str(error):  # W&B's client has certificates of its own
                return
        except Exception:
            pass  # no verdict, so W&B's client finds out
        answered.set()

    thread = threading.Thread(target=knock, daemon=True)  # a name look-up has no time-out
    thread.start()
    thread.join(timeout)
    return answered.is_set()


def _keep_dropped_rows(wandb: Any, run: Any) -> None:
    """W&B drops all rows when disabled, and a resumed run's rows for steps that it has seen. The farm needs them."""
    disabled = getattr(run, "disabled", False)
    if not disabled and not getattr(run, "resumed", False):
        return
    original = run.log
    original({}, commit=False)  # until something is logged, run.step says 0
    first_step = run.step

    def log(data: dict[str, Any], step: int | None = None, *args: Any, **kwargs: Any) -> Any:
        if disabled or (step is not None and step < first_step):
            with open(os.environ["FARM_METRICS"], "a") as file:
                file.write(json.dumps(_plain(data)) + "\n")
        return original(data, step, *args, **kwargs)

    run.log = log
    if wandb.run is run:
        wandb.log = log


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    """The numbers and texts among the values, those of NumPy and torch included."""
    plain = {}
    for name, value in data.items():
        if getattr(value, "shape", None) in ((), (1,)):
            value = value.item() if hasattr(value, "item") else None
        if isinstance(value, (dict, int, float, str)):
            plain[str(name)] = _plain(value) if isinstance(value, dict) else value
    return plain
