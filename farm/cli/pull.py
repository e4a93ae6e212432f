"""farm pull"""

from pathlib import Path

import click

from farm.cli.remote import connect


@click.command("pull")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--max-size", metavar="SIZE", help="Leave larger files there, such as checkpoints: 100M.")
@click.option("--force", is_flag=True, help="Also replace files that were edited here. They are kept aside.")
def command(paths: tuple[str, ...], max_size: str | None, force: bool) -> None:
    """Bring the farm's results back from the --host; or else these files and folders of the project."""
    connect().pull([Path(path).resolve() for path in paths], force, max_size)
