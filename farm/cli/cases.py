"""farm cases"""

import click

from farm.cli.common import STATE_NAMES, json_option, observe


@click.command("cases")
@click.option("--state", "states", type=click.Choice(STATE_NAMES), multiple=True, help="Only those in this state.")
@click.option("--old", is_flag=True, help="The results of rows that have since been changed, removed or run afresh.")
@json_option
def command(states: tuple[str, ...], old: bool, as_json: bool) -> None:
    """List the cases."""
    from farm.manager.cases import cases_of, hosts_of, old_cases
    from farm.views.json_text import json_text

    state = observe().look()
    cases = old_cases(state) if old else cases_of(state, state.ids_in(*states) if states else None)
    hosts = hosts_of(state)
    rows = [case.to_json(hosts) for case in cases if not states or case.state in states]
    click.echo(json_text(rows) if as_json else "\n".join(f"{r['id']} {r['state']} {r['command']}" for r in rows))
