#!/bin/bash
# Runs test programs, one a core at a time, and prints each one's output in one piece.
#     run_tests.sh TEST...
# JOBS limits how many run at once. EMULATOR, if it is set, runs each.
set -euo pipefail

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
# Threads that spin would take the cores from the other tests.
export OMP_WAIT_POLICY=passive logs

run_one() {
    local log=$logs/${1##*/}
    ${EMULATOR:+"$EMULATOR"} "$1" >"$log" 2>&1 || echo "$1" >>"$logs/failed"
    echo "$1 took $SECONDS s" >>"$log"
    flock "$logs" cat "$log"
}
export -f run_one

# shellcheck disable=SC2016
printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-$(nproc)}" bash -c 'run_one "$1"' bash
if [[ -e $logs/failed ]]; then
    echo "Failed: $(xargs <"$logs/failed")" >&2
    exit 1
fi
