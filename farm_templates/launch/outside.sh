#!/bin/bash
# Starts a container for inside.sh: outside.sh MODE "NAME..." RUNTIME...
# MODE is `attached` (a person's command), `case`, or `step` (a case that srun starts).

_farm_mode=$1
export FARM_CARRIED=$2
shift 2

# Values never appear on a command line, where other users could read them.
for _farm_name in $FARM_CARRIED; do
    _farm_value=${!_farm_name}
    _farm_host=FARM_HOST_$_farm_name
    # Of a search path, only what the case has added to the host's means anything in the image.
    if [ -n "${!_farm_host-}" ]; then
        _farm_value=:$_farm_value:
        _farm_value=${_farm_value/":${!_farm_host}:"/:}
        _farm_value=${_farm_value#:}
        _farm_value=${_farm_value%:}
    fi
    export "FARM_CARRIED_$_farm_name=$_farm_value"
done
unset FARM_HOST_PATH FARM_HOST_LD_LIBRARY_PATH

[ "$_farm_mode" = attached ] || export FARM_MARK="$$-$RANDOM"
[ "$_farm_mode" = step ] || exec "$@"

# srun answers TERM by killing its step at once, so signals go around it. The step runs on this node.
export FARM_RELAY=$$ FARM_PID_FILE="${0%/*}/step-$$.pid"
"$@" <&0 &
_farm_srun=$!
# shellcheck disable=SC2317
_farm_forward() {
    _farm_woken=1
    if [ -s "$FARM_PID_FILE" ]; then
        kill "-$1" "$(<"$FARM_PID_FILE")"
    else
        kill -TERM "$_farm_srun"
    fi 2>/dev/null
}
for _farm_name in TERM INT HUP QUIT USR1 USR2 ALRM XCPU; do
    # shellcheck disable=SC2064
    trap "_farm_forward $_farm_name" "$_farm_name"
done
_farm_woken=1
while [ -n "$_farm_woken" ]; do
    _farm_woken=
    wait "$_farm_srun"
    _farm_status=$?
done
rm -f "$FARM_PID_FILE"
exit "$_farm_status"
