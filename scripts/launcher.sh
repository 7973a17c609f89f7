#!/bin/sh
# Starts the bundled espalier with its own libraries and fonts.
root=$(dirname "$(readlink -f "$0")")
export LD_LIBRARY_PATH="$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" FONTCONFIG_FILE="$root/fonts/fonts.conf"
exec "$root/bin/espalier" "$@"
