"""What submit and status do for the dashboard."""

from farm.settings import Settings
from farm.store.layout import Layout
from farm.tracking.destination import recorded


def before_submit(layout: Layout, settings: Settings) -> None:
    """Create the sweep if the service answers, and say where it is or why it must wait."""


def dashboard_url(layout: Layout) -> str | None:
    destination = recorded(layout)
    return destination and destination.url
