"""farm jobs"""

import click

from farm.cli.common import json_option, observe


@click.command("jobs")
@json_option
def command(as_json: bool) -> None:
    """List the queued and running jobs."""
    from farm.manager.status import jobs_of
    from farm.views.json_text import json_text

    jobs = jobs_of(observe().look())
    click.echo(json_text(jobs) if as_json else "\n".join(f"{job['id']} {job['state']}" for job in jobs))
