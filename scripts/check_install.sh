#!/bin/bash
# Uses Espalier as its user would, away from the checkout: unpacked from the .deb, and after `make install`.
#     check_install.sh BUILD           after `make deb`, with the same settings in the environment
#     check_install.sh --only PREFIX   tries what is already installed there
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Shows a command's messages only if it fails.
quietly() { "$@" 2>"$work/messages" || fail "$* failed: $(cat "$work/messages")"; }

check_program() {
    quietly espalier synth orchard --count 8 --size 128 >/dev/null
    quietly espalier slim yolov5n orchard --recipe scratch --width 0.1 --size 64 --epochs 3 --device cpu --out run >/dev/null
    [[ -s run/pruned.safetensors && -s run/report.html ]] || fail "slim left no model or no report"
}

check_example() {
    local module flags
    printf 'P6 64 48 255\n%9216s' '' >photo.ppm
    for module in espalier espalier-static; do
        # shellcheck disable=SC2162 # pkg-config escapes spaces with backslashes
        read -a flags <<<"$(pkg-config --define-variable=prefix="${1// /\\ }" --cflags --libs "$module")"
        quietly "${CC:-cc}" -Wall -Wextra -Werror "$1/share/doc/espalier/examples/detect.c" "${flags[@]}" -o "$module"
        quietly "./$module" run/pruned.safetensors photo.ppm >/dev/null
    done
    [[ $(ldd espalier) == *libespalier.so.0* && $(ldd espalier-static) != *libespalier* ]] ||
        fail "the examples are not linked as they were asked to be"
}

# expect_completion WANTED WORD...
expect_completion() {
    COMP_WORDS=(espalier "${@:2}") COMP_CWORD=$(($# - 1)) COMPREPLY=()
    _espalier espalier "${COMP_WORDS[-1]}" || true
    [[ ${COMPREPLY[*]} == "$1" ]] || fail "espalier ${*:2} completes to '${COMPREPLY[*]}', not '$1'"
}

check_manuals() {
    local page
    page=$(MANWIDTH=100 quietly man --warnings --manpath "$1/share/man" espalier)
    [[ ! -s $work/messages ]] || fail "the manual page has faults: $(cat "$work/messages")"
    [[ $page == *'espalier slim CFG DATA'*'--epochs N'* && $page == *yolov5s* ]] || fail "the manual page is incomplete"
    # shellcheck source=packaging/completion.bash
    source "$1/share/bash-completion/completions/espalier"
    expect_completion slim sl
    expect_completion --epochs train --ep
    expect_completion 'sgd adamw' train --optimizer ''
    expect_completion quick train --recipe = qu
    expect_completion yolov5s train --json --size 320 yolov5s
    expect_completion '' train yolov5s yolo
    expect_completion yolov5n ablate data yolov5s yolov5n
}

check_prefix() (
    local pc
    cd "$(mktemp -d -p "$work")"
    pc=$(find "$1"/lib/{,*/}pkgconfig -name espalier.pc 2>/dev/null || true)
    [[ -n $pc ]] || fail "$1 has no espalier.pc"
    export PATH=$1/bin:$PATH PKG_CONFIG_PATH=${pc%/*}
    check_program
    check_example "$1"
    check_manuals "$1"
    echo "$1: slim, the C example, the manual page and the completion work"
)

check_deb() {
    local packages=("$1"/espalier_*.deb) depends
    depends=$(dpkg-deb --field "${packages[-1]}" Depends)
    [[ $depends == *libopenblas0-openmp* && $depends != *@(libcudnn|libcublas|cuda|nvidia)* ]] ||
        fail "the package depends on: $depends"
    dpkg-deb --extract "${packages[-1]}" "$work/root"
    [[ ! -e $1/espalier-cuda.so || -e $work/root/usr/lib/espalier/espalier-cuda.so ]] || fail "it lacks the CUDA plug-in"
    LD_LIBRARY_PATH=$work/root/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH) check_prefix "$work/root/usr"
}

check_make_install() {
    local prefix="$work/a prefix" left
    cp -r packaging include "$work"
    (cd "$work" && ! PREFIX=. LIBDIR=lib packaging/install.sh uninstall 2>/dev/null && [[ -s include/espalier.h ]]) ||
        fail "a checkout was taken as its own PREFIX"
    quietly make install BUILD="$1" PREFIX="$prefix" >/dev/null
    check_prefix "$prefix"
    touch "$prefix/share/espalier/cfg/mine.cfg"
    quietly make uninstall BUILD="$1" PREFIX="$prefix" >/dev/null
    left=$(find "$prefix" ! -type d -printf '%P\n')
    [[ $left == share/espalier/cfg/mine.cfg ]] || fail "make uninstall should leave the user's file alone, but left: $left"
}

if [[ $1 == --only ]]; then
    check_prefix "$(realpath "$2")"
else
    check_deb "$1"
    check_make_install "$1"
fi
