"""What every view of results starts from."""

from typing import TYPE_CHECKING

from farm.manager.cases import Hide
from farm.manager.looking import Observer
from farm.manager.publishing import project_of
from farm.store.state import State

if TYPE_CHECKING:
    from farm.sweep import Sweep


def hider(observer: Observer) -> Hide:
    from farm.site.dotenv import redactor

    return redactor(observer.settings, project_of(observer.layout))


def sweep_of(observer: Observer) -> "Sweep | None":
    if not (observer.layout.state / "sweep.yaml").exists():
        return None
    from farm.sweep.frozen import frozen_sweep

    return frozen_sweep(observer.layout)


def look_and_export(observer: Observer) -> State:
    """Also brings study.log up to date, since a worker may have been killed before it could."""
    state = observer.look()
    if (observer.layout.state / "sweep.yaml").exists():
        from farm.manager.sweeps import refresh_exports

        refresh_exports(observer.layout, idle=not state.active)
    return state
