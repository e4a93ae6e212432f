"""What every view of results starts from."""

from farm.manager.cases import Hide
from farm.manager.looking import Observer, refresh_exports
from farm.manager.publishing import project_of
from farm.store.state import State


def hider(observer: Observer) -> Hide:
    from farm.site.dotenv import redactor

    return redactor(observer.settings, project_of(observer.layout))


def look_and_export(observer: Observer) -> State:
    """Also brings study.log up to date, since a worker may have been killed before it could."""
    state = observer.look()
    refresh_exports(state)
    return state
