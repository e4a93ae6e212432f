"""farm exec"""

from typing import Any

import click

from farm.cli.attaching import PASS_ON, attach, attaching_options


class _Exec(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click drops the `--`, which alone tells srun's options from the command's."""
        if args and not args[0].startswith("-"):
            args = ["--", *args]
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end + 1 :]
        return rest


@click.command("exec", cls=_Exec, context_settings=PASS_ON)
@click.argument("srun_args", metavar="[SRUN OPTIONS] -- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@attaching_options
def command(program: list[str], **options: Any) -> None:
    """Run one command in a job, in the cases' environment, and exit with its code."""
    if not program:
        raise click.UsageError("Say what to run: `farm exec -- nvidia-smi`.")
    attach(program, **options)
