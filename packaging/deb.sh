#!/bin/bash
# Builds BUILD/espalier_VERSION_ARCHITECTURE.deb, without root. DEBFULLNAME and DEBEMAIL name its maintainer.
# make sets BUILD, VERSION and LIBRARY_NEEDS.
set -euo pipefail
umask 022

architecture=$(dpkg --print-architecture)
libdir=usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
maintainer="${DEBFULLNAME:-The Espalier authors} <${DEBEMAIL:-nobody@espalier.invalid}>"
package=$BUILD/espalier_${VERSION}_$architecture.deb
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/espalier
doc=$root/usr/share/doc/espalier
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(stat -c %Y "$BUILD/espalier")}
export SOURCE_DATE_EPOCH

DESTDIR=$root PREFIX=/usr LIBDIR=/$libdir packaging/install.sh install >/dev/null
binaries=("$root/usr/bin/espalier" "$root/$libdir/libespalier.so.0")
[[ ! -d $root/usr/lib/espalier ]] || binaries+=("$root"/usr/lib/espalier/*.so)
strip --strip-unneeded --remove-section=.comment "${binaries[@]}"
strip --strip-debug --remove-section=.comment --enable-deterministic-archives "$root/$libdir/libespalier.a"

mv "$doc/LICENSE" "$doc/copyright"
sed -i 's/](LICENSE)/](copyright)/' "$doc/README.md"
cat >"$doc/changelog" <<END
espalier ($VERSION) unstable; urgency=medium

  * Built from the source of version $VERSION.

 -- $maintainer  $(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")
END
gzip -9n "$doc/changelog" "$root/usr/share/man/man1/espalier.1"
install -D -m 644 packaging/lintian-overrides "$root/usr/share/lintian/overrides/espalier"

# Of Debian's three OpenBLAS builds, only one shares OpenMP's threads. The plug-ins' libraries are the user's choice.
mkdir "$root/DEBIAN"
echo 'Source: espalier' >"$work/debian/control"
{
    echo 'libopenblas 0 libopenblas0-openmp'
    objdump -p "${binaries[@]}" | sed -En 's/^ *NEEDED +(lib(cudnn|cublas|mpi)[^.]*)\.so\.([0-9]+)$/\1 \3/p'
} >"$work/debian/shlibs.local"
depends=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 "${binaries[@]}")

echo "libespalier 0 espalier (>= $VERSION)" >"$root/DEBIAN/shlibs"
echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
(cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<END
Package: espalier
Version: $VERSION
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}, fonts-dejavu-core
Recommends: ffmpeg
Suggests: fonts-wqy-microhei, openmpi-bin
Section: science
Priority: optional
Description: train, prune and run YOLOv5 detectors for field robots
 Espalier trains YOLOv5 detectors from labelled photos, prunes them, fine-tunes
 them and explains them with Grad-CAM. On a robot it finds objects in photos
 and video, and the route between two rows of trees.
 .
 This package holds the program, its cfgs, and the C library with its header.
END
dpkg-deb --root-owner-group -Zxz --build "$root" "$package" >/dev/null
echo "$package"
