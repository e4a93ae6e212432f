"""farm push"""

import click

from farm.cli.remote import connect


@click.command("push")
@click.option("--force", is_flag=True, help="Also replace files that have changed there. They are kept aside.")
def command(force: bool) -> None:
    """Send the project and the farm to the --host, and print the farm's path there."""
    remote = connect()
    remote.push(force)
    click.echo(remote.farm)
