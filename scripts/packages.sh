#!/bin/bash
# Names, or installs, the Debian packages that this machine lacks.
#     packages.sh check|install GROUP...      the groups are the first column below
#     packages.sh libraries GROUP...          lists their libraries, present or not
# It probes for what a package gives, so a library that came from elsewhere counts too.
set -euo pipefail

has_program() { command -v "$1"; }
has_module() { pkg-config --exists "$1"; }
has_header() { echo "#include <$1>" | "${CC:-cc}" -E -; }
has_font() { fc-list "${1:-:}" | grep .; }
has_package() { dpkg-query --show --showformat='${Status}' "$1" | grep 'ok installed'; }

# Debian has three builds of OpenBLAS, and only this one shares OpenMP's threads.
has_openblas() {
    if [[ -e /etc/debian_version ]]; then has_package libopenblas-openmp-dev; else has_module openblas; fi
}

NEEDS='
build gcc                     program cc
build make                    program make
build libc6-dev               header  stdio.h
build pkg-config              program pkg-config
build libjansson-dev          module  jansson
build libxml2-dev             module  libxml-2.0
build libpng-dev              module  libpng
build libjpeg-dev             module  libjpeg
build libexif-dev             module  libexif
build libwebp-dev             module  libwebp
build libtiff-dev             module  libtiff-4
build libyaml-dev             module  yaml-0.1
build libzip-dev              module  libzip
build libcsv-dev              header  csv.h
build zlib1g-dev              module  zlib
build libprotobuf-c-dev       module  libprotobuf-c
build protobuf-c-compiler     program protoc-c
build libpango1.0-dev         module  pangocairo
build fonts-dejavu-core       font
fonts fonts-wqy-microhei      font    :lang=zh-cn
build libopenblas-openmp-dev  openblas
dnnl  libdnnl-dev             header  dnnl_config.h
test  libcmocka-dev           module  cmocka
test  libopenmpi-dev          module  ompi-c
test  openmpi-bin             program mpirun
test  g++                     program g++
test  ffmpeg                  program ffmpeg
deb   dpkg-dev                program dpkg-shlibdeps
check man-db                  package man-db
arm   gcc-aarch64-linux-gnu   program aarch64-linux-gnu-gcc
arm   libc6-dev-arm64-cross   package libc6-dev-arm64-cross
arm   qemu-user               program qemu-aarch64
fuzz  clang                   program clang
fuzz  libclang-rt-dev         package libclang-rt-dev
fuzz  libomp-dev              package libomp-dev
fuzz  llvm                    program llvm-symbolizer
lint  clang-format            program clang-format
lint  clang-tidy              program clang-tidy
lint  libomp-dev              package libomp-dev
lint  shellcheck              program shellcheck
lint  git                     program git
lint  python3-venv            package python3-venv
'

action=$1
shift
missing=()
while read -r group package probe subject; do
    [[ -n $group && " $* " == *" $group "* ]] || continue
    if [[ $action == libraries ]]; then
        [[ $probe != @(module|header|openblas) ]] || echo "$package"
    elif ! "has_$probe" "$subject" &>/dev/null; then
        missing+=("$package")
    fi
done <<<"$NEEDS"
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if [[ $action != install ]] || ! has_program apt-get >/dev/null; then
    echo "Some packages are missing. On Debian or Ubuntu, install them with:"
    echo "   " "${as_root[@]}" apt-get install --no-install-recommends "${missing[@]}"
    exit 1
fi >&2

echo "Installing the missing packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
