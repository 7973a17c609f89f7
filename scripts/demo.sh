#!/bin/bash
# What `make demo` runs: the whole job, from scratch, on a synthetic orchard. It replaces BUILD/demo.
#     demo.sh BUILD
set -euo pipefail

IMAGES=${DEMO_IMAGES:-300}
SIZE=${DEMO_SIZE:-256}
EPOCHS=${DEMO_EPOCHS:-180}

espalier=${1:?usage: demo.sh BUILD}/espalier
out=$1/demo

step() {
    printf '\n$ %s\n' "$*"
    "$@"
}

rm -rf "$out"
step "$espalier" synth "$out/orchard" --count "$IMAGES"
step "$espalier" slim yolov5n "$out/orchard" --recipe scratch --size "$SIZE" --epochs "$EPOCHS" --out "$out/run"
step "$espalier" synth "$out/unseen" --count 8 --seed 1
step "$espalier" detect "$out/run/pruned.safetensors" "$out"/unseen/*/*.jpg --conf 0.5 --out "$out/detections"
step "$espalier" route "$out/run/pruned.safetensors" "$out"/unseen/*/*.jpg --out "$out/routes"

cat <<END

Done in $((SECONDS / 60)) min $((SECONDS % 60)) s. Look at:
  $out/routes/                  the way between the rows, and who blocks it
  $out/detections/              the pruned detector's boxes on scenes that it has never seen
  $out/run/report.html          accuracy before and after pruning, training curves and Grad-CAM heat maps
  $out/run/pruned.safetensors   the model
END
