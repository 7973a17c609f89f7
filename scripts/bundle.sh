#!/usr/bin/env bash
# Packs the program, the cfgs and the libraries it needs into BUILD/NAME.tar.xz, which runs from any folder.
# The C library, Open MPI and NVIDIA's libraries come from the machine that it runs on.
# Usage: scripts/bundle.sh BUILD NAME
set -euo pipefail
build=$1 name=$2 root=$1/$2
rm -rf "$root"
mkdir -p "$root"/{bin,lib,fonts,licences}

# Copies a system file into the bundle, with its package's licence.
take() {
    local package
    cp -L "$1" "$root/$2/"
    package=$(dpkg -S "*/$(basename "$(realpath "$1")")" | head -n 1 | cut -d: -f1)
    cp -L "/usr/share/doc/$package/copyright" "$root/licences/$package"
}

for program in "$build/espalier" "$build"/espalier-{cuda,mpi}.so; do
    if [ -e "$program" ]; then strip --strip-debug "$program" -o "$root/bin/$(basename "$program")"; fi
done
ldd "$build/espalier" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|mvec)\.so/ { print $3 }' |
    while read -r library; do take "$library" lib; done
for font in /usr/share/fonts/truetype/dejavu/DejaVuSans{,-Bold}.ttf /usr/share/fonts/truetype/wqy/wqy-microhei.ttc; do
    take "$font" fonts
done
cat >"$root/fonts/fonts.conf" <<'END'
<fontconfig>
  <dir prefix="relative">.</dir>
  <dir>/usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>sans</family><prefer><family>DejaVu Sans</family></prefer></alias>
</fontconfig>
END
cp -r cfg docs LICENSE "$root/"
ln -s ../cfg "$root/bin/cfg"
install scripts/launcher.sh "$root/espalier"
# Most of it is machine code, for which xz has a filter.
level=${XZ_LEVEL:-6}
tar -C "$build" -cf - "$name" | xz -T0 --x86 --lzma2=preset="${level#-}" >"$root.tar.xz"
echo "$root.tar.xz: $(($(stat -c %s "$root.tar.xz") / 1000000)) MB"
