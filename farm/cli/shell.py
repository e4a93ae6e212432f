"""farm shell"""

from typing import Any

import click

from farm.cli.attaching import PASS_ON, attach, attaching_options


@click.command("shell", context_settings=PASS_ON)
@click.argument("srun_args", metavar="[SRUN OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@attaching_options
def command(**options: Any) -> None:
    """Open an interactive shell in a job, in the cases' environment."""
    attach(None, **options)
