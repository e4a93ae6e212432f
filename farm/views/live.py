"""Lines that are redrawn in place."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO


@contextlib.contextmanager
def live_lines(stream: IO[str], whole_screen: bool = False) -> Iterator[Callable[[Iterable[str]], None]]:
    """They vanish at the end. They may hold our colours, and are never read as markup."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(file=stream), screen=whole_screen, transient=True, auto_refresh=False) as live:

        def draw(lines: Iterable[str]) -> None:
            live.update(Text.from_ansi("\n".join(lines), no_wrap=True, overflow="crop"), refresh=True)

        yield draw
