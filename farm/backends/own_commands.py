"""Keeps META's own task.run from taking the place of ours in a job."""

import re

# Where a shell expects a command, perhaps after a launcher and its options
_CALL = re.compile(
    r"""(?mx) (^ (?: [^#'"\n]*? (?:[;&|({)] | \b(?:then|else|do)\b) )? [ \t]*
    (?: (?:\w+=[^\s'"]* | exec|srun|env|nice|nohup|time|timeout|taskset|numactl | -[\w=:,.-]+ | \d[\w,-]*) [ \t]+ )* )
    (task|autojob)\.run (?= $ | [\s;&|)<>] )"""
)


def with_own_commands(script: str) -> str:
    """`module load meta-farm` puts META first on PATH, so the job's copy of the script names ours by their paths."""
    return _CALL.sub(r'\1"$FARM_DIR"/.farm/bin/\2.run', script)
