#!/bin/bash
# Unpacks Debian's arm64 libraries into a folder, for cross-compiling and for qemu.
#     arm_sysroot.sh FOLDER
# It uses this machine's apt sources with lists of its own, so it needs no root and changes no installed package.
set -euo pipefail
root=$(realpath --canonicalize-missing "$1")
mapfile -t packages < <("$(dirname "$0")/packages.sh" libraries build test)
[[ $(cat "$root/packages" 2>/dev/null) != "${packages[*]}" ]] || exit 0

echo "Fetching Debian's arm64 libraries into $1" >&2
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$root"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"

# Only the libraries are wanted, not the tools that their packages depend on.
printf '%s\0' "$state"/archives/*.deb | grep -zE '/([^/]*lib[^/]*|[^/]*-dev)_[^/]*$' | grep -zvE '/lib(perl|python)[^/]*$' |
    xargs -0 -P "$(nproc)" -I {} dpkg-deb --extract {} "$root"
find "$root" -type l -lname '/*' -print0 | while read -r -d '' link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
echo "${packages[*]}" >"$root/packages"
