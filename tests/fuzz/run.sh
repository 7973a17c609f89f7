#!/bin/bash
# Runs one libFuzzer target from the project's root, and prints its last line or its finding.
#     run.sh PROGRAM CORPUS [libFuzzer's options]
set -euo pipefail
program=$1
export FUZZ_CORPUS=$2 UBSAN_OPTIONS=print_stacktrace=1
shift 2
name=${program##*/}
mkdir -p "$FUZZ_CORPUS"

case $name in
cfg) parsers=(nn/graph/cfg*.c nn/blocks/*.c) ;;
labels) parsers=(data/readers/{yolo,voc,coco,cvat,createml,json_stream,classes}.c) ;;
pickle) parsers=(nn/formats/{pickle,torch_file,yolov5_*}.c) ;;
safetensors) parsers=(nn/formats/{safetensors,model_file}.c) ;;
darknet) parsers=(nn/blocks/darknet*.c) ;;
esac
# The dictionary is the words that the parser's source quotes, and some numbers at the edges.
{
    grep -oh '"[A-Za-z0-9_.]\{2,40\}"' "${parsers[@]}" | sort -u
    printf '"%s"\n' -1 0.5 1e38 1e300 1e-45 nan inf 8192 16384 65536 2147483647 -2147483648 9223372036854775807
} >"$program.dict"

# A model within the limits may have 2 GB of values.
if "$program" -dict="$program.dict" -max_len=16384 -timeout=60 -malloc_limit_mb=2048 -rss_limit_mb=2048 \
    -artifact_prefix="$program-" -print_final_stats=1 -print_funcs=0 "$@" "$FUZZ_CORPUS" &>"$program.log"; then
    echo "fuzz $name: no finding; $(grep DONE "$program.log")"
else
    grep -v '^#[0-9]' "$program.log" | tail -n 80
    exit 1
fi
