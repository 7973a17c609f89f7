#!/bin/bash
# Installs or removes every file that Espalier installs, and no other.
#     install.sh install|uninstall
# make sets BUILD, VERSION, LIBRARY_NEEDS, PREFIX, LIBDIR and, if it was given, DESTDIR.
set -euo pipefail
shopt -s globstar nullglob
umask 022
action=$1

# Not every shell expands the ~ in PREFIX=~/.local.
absolute() { realpath --canonicalize-missing --no-symlinks -- "${1/#\~\//$HOME/}"; }
prefix=$(absolute "${PREFIX:-/}") libdir=$(absolute "${LIBDIR:?}") stage=${DESTDIR:+$(absolute "$DESTDIR")}
share=$prefix/share
if [[ $stage$prefix/include -ef include || $stage$libdir -ef ${BUILD:-} ]]; then
    echo "error: that would replace the checkout's own files; give another PREFIX, such as ~/.local" >&2
    exit 1
fi

# put MODE PATH COMMAND...: the file holds what the command prints. A program that is running keeps its old file.
put() {
    rm -f "$stage$2"
    [[ $action == install ]] || return 0
    mkdir -p "$stage${2%/*}"
    "${@:3}" >"$stage$2"
    chmod "$1" "$stage$2"
}

# describe_library LIBS PRIVATE_LIBS
describe_library() {
    local folder=${libdir/#"$prefix"/\$\{prefix\}}
    cat <<END
prefix=${prefix// /\\ }
libdir=${folder// /\\ }

Name: Espalier
Description: YOLOv5 detection, routes between rows and Grad-CAM, for field robots
Version: $VERSION
Cflags: -I\${prefix}/include
Libs: $1
Libs.private: $2
END
}

put_library() {
    local search=
    # The loader knows only the system's prefixes.
    [[ $prefix == @(/|/usr|/usr/local) ]] || search=" -Wl,-rpath,\${libdir}"
    put 644 "$prefix/include/espalier.h" cat include/espalier.h
    put 644 "$libdir/libespalier.a" cat "$BUILD/libespalier.a"
    put 644 "$libdir/libespalier.so.0" cat "$BUILD/libespalier.so.0"
    rm -f "$stage$libdir/libespalier.so"
    [[ $action != install ]] || ln -s libespalier.so.0 "$stage$libdir/libespalier.so"
    put 644 "$libdir/pkgconfig/espalier.pc" describe_library "-L\${libdir} -lespalier$search" "$LIBRARY_NEEDS"
    put 644 "$libdir/pkgconfig/espalier-static.pc" describe_library "\${libdir}/libespalier.a $LIBRARY_NEEDS" ""
}

put_program() {
    put 755 "$prefix/bin/espalier" cat "$BUILD/espalier"
    for plugin in espalier-{cuda,mpi}.so; do
        # One from an earlier version would not fit.
        rm -f "$stage$prefix/lib/espalier/$plugin"
        [[ ! -e $BUILD/$plugin ]] || put 644 "$prefix/lib/espalier/$plugin" cat "$BUILD/$plugin"
    done
    for file in cfg/*.cfg; do put 644 "$share/espalier/$file" cat "$file"; done
    put 644 "$share/bash-completion/completions/espalier" cat packaging/completion.bash
}

put_manuals() {
    put 644 "$share/man/man1/espalier.1" packaging/manual.sh "$BUILD/espalier" "$prefix"
    for file in README.md LICENSE docs/** examples/*; do
        [[ -d $file ]] || put 644 "$share/doc/espalier/$file" cat "$file"
    done
}

put_program
put_library
put_manuals
for folder in "$stage$prefix"/{lib,share,share/doc}/espalier; do
    [[ ! -d $folder ]] || find "$folder" -type d -empty -delete
done
[[ -n $stage || $EUID != 0 || $prefix != @(/|/usr|/usr/local) ]] || /sbin/ldconfig
if [[ $action == install ]]; then echo "Installed in $stage$prefix"; else echo "Removed from $stage$prefix"; fi
