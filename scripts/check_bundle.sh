#!/bin/bash
# Checks that the program uses the CPU where there is no card, both as built and from the bundle, unpacked elsewhere.
#     check_bundle.sh BUILD
set -euo pipefail
build=$1
export CUDA_VISIBLE_DEVICES=

fail() {
    echo "$0: $*" >&2
    exit 1
}

check_start() {
    local said
    said=$("$1" selftest --only 'network heads' 2>&1) || fail "$1 failed: $said"
    [[ $said == *'device: CPU'* && $said != *warning* ]] || fail "$1 did not simply choose the CPU: $said"
    said=$("$1" selftest --device cuda 2>&1) && fail "$1 found a card"
    [[ $said == *'no NVIDIA card'* ]] || fail "$1 did not say that there is no card: $said"
}

check_start "$build/espalier"
[[ $(ldd "$build/espalier") != *libcu@(da|dnn|blas)* ]] || fail "the program itself needs NVIDIA's libraries"

elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
archives=("$build"/espalier-*.tar.xz)
archive=${archives[-1]}
(($(stat -c %s "$archive") < 40000000)) || fail "$archive is over 40 MB"
mkdir "$elsewhere/a folder"
tar -C "$elsewhere/a folder" --strip-components=1 -xf "$archive"
cd "$elsewhere"
[[ -e 'a folder/bin/espalier-cuda.so' ]] || fail "$archive lacks the CUDA plug-in"
outsiders=$(LD_LIBRARY_PATH="$PWD/a folder/lib" ldd 'a folder/bin/espalier' | grep '=>' | grep -vF "$PWD" |
    grep -vE '^\s*lib(c|m|dl|rt|pthread|resolv|mvec)\.so') && fail "$archive lacks: $outsiders"
check_start 'a folder/espalier'
'a folder/espalier' info orchard >/dev/null || fail "the bundle does not find its cfgs by name"
