#!/bin/sh
# Starts the bundled espalier with its own libraries and fonts.
root=$(dirname "$(readlink -f "$0")")
export LD_LIBRARY_PATH="$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" FONTCONFIG_FILE="$root/fonts/fonts.conf"

# NVIDIA's libraries may exist only as the wheels that came with PyTorch. Starting Python to ask would be slow, so this
# looks where the python3 on PATH would: its own prefix, the user's, and those of the system and of pyenv.
python=$(command -v python3)
prefix=${python%/*/*}
for wheels in "$prefix"/lib/python3*/*-packages/nvidia "$HOME"/.local/lib/python3*/site-packages/nvidia \
    "${prefix:-/usr}"/local/lib/python3*/dist-packages/nvidia "$prefix"/versions/*/lib/python3*/site-packages/nvidia; do
    [ -e "$wheels/cudnn/lib/libcudnn.so.9" ] || continue
    for folder in "$wheels/cudnn/lib" "$wheels/cu13/lib" "$wheels/cublas/lib" "$wheels/nccl/lib"; do
        [ -d "$folder" ] && LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$folder
    done
    break
done
exec "$root/bin/espalier" "$@"
