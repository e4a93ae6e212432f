"""What submit checks before it asks anything of a scheduler."""

from farm.settings import Settings
from farm.store.layout import Layout


def check_before_submit(layout: Layout, settings: Settings, args: list[str], auto: bool) -> None:
    """Refuse what cannot work, and warn of the rest. `args` are all that go to sbatch beside the script's own."""


def whole_node(settings: Settings, script: str) -> tuple[list[str], int]:
    """The sbatch arguments and the slots of each worker that WHOLE_NODE calls for."""
    return [], settings.case.slots
