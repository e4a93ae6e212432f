#!/bin/bash
# For `farm exec` and `farm shell`: runs $FARM_JOB_SCRIPT, in which task.run has become _farm_run,
# as far as that line, and there runs the arguments. The script's own output goes to standard error.

_farm_command=("$@")
set --
_farm_script=$FARM_JOB_SCRIPT
unset FARM_JOB_SCRIPT
_farm_once=$(mktemp -d) || exit 2

# shellcheck disable=SC2317
_farm_run() {
    mkdir "$_farm_once/started" 2>/dev/null || return 0 # a script for whole nodes starts many
    local code=0
    "${_farm_command[@]}" <&9 >&8 2>&7 7>&- 8>&- 9<&- || code=$?
    echo "$code" >"$_farm_once/code"
    exit "$code"
}

trap : INT TERM HUP
(
    trap : INT TERM HUP
    eval "$_farm_script"
    wait
) 9<&0 8>&1 7>&2 </dev/null >&2
if [ -s "$_farm_once/code" ]; then
    _farm_code=$(<"$_farm_once/code")
else
    echo "error: job_script.sh ended before it reached task.run; see its output above" >&2
    _farm_code=2
fi
rm -rf "$_farm_once"
exit "$_farm_code"
