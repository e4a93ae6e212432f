#!/bin/bash
# Runs one case. It is called in the farm as `single_case.sh TABLE LINE`; try `./single_case.sh table.dat 1`.
# Until you change its code, workers do the same without calling it, which is faster.
ROW=$(sed -n "${2:?usage: single_case.sh TABLE LINE}{p;q;}" "$1")
ROW=${ROW#$'\xef\xbb\xbf'} ROW=${ROW%$'\r'}
[ -n "$ROW" ] || exit 0
ID=${ROW%%[[:space:]]*} COMM=${ROW#*[[:space:]]}
[[ $ID =~ ^[0-9]+$ ]] || ID=$2 COMM=$ROW
export FARM_CASE_ID=$ID FARM_METRICS=${FARM_METRICS:-/dev/null}

# Your part: run case $ID, whose row is $COMM, and set STATUS to 0 if it succeeded.
mkdir -p "${FARM_CASE_DIR:-RUN$ID}"
(
    cd "${FARM_WORKDIR:-RUN$ID}" || exit
    eval "$COMM"
)
STATUS=$?

# This line is what counts the case as done or failed.
mkdir -p STATUSES
echo "$ID $STATUS" >> "STATUSES/status.${METAJOB_ID:-by_hand}"
