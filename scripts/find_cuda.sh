#!/bin/bash
# Finds nvcc, cuBLAS, cuDNN and perhaps NCCL, in a toolkit or among NVIDIA's pip wheels, for nn/backend/cuda/cuda.mk.
#     find_cuda.sh [NVCC]
# Prints words of the form kind=value, or else what is missing, and then fails.
set -euo pipefail

multiarch=$(uname -m)-linux-gnu

missing() {
    echo "$*"
    exit 1
}

# The folders of the wheels that python3 can see.
wheels() {
    python3 -c 'import glob, sys
for site in filter(None, sys.path): print(*sorted(glob.glob(glob.escape(site) + "/nvidia/*")))' 2>/dev/null || true
}

# Tries each nvcc that exists, and keeps the first that works, or the reason why the first does not.
choose_nvcc() {
    for nvcc in "$@"; do
        nvcc=$(command -v "$nvcc") || continue
        nvcc=$(realpath "$nvcc")
        release=$("$nvcc" --version | sed -n 's/.*, V\([0-9.]*\)$/\1/p')
        major=${release%%.*}
        if ((${major:-0} < 12)); then
            fault=${fault:-"$nvcc is from CUDA $release, and 12 or later is needed"}
        elif ! complaint=$("$nvcc" -E -x cu /dev/null 2>&1 >/dev/null); then
            fault=${fault:-"$nvcc does not work: ${complaint##*error: }"}
        else
            return 0
        fi
    done
    return 1
}

# Reports the first of the prefixes that has both the header and the library. The compiler's own folders go unsaid.
find_in() {
    local header=$1 library=$2 prefix includes libraries
    for prefix in "${@:3}"; do
        for includes in "$prefix"/include{,/"$multiarch"}; do
            for libraries in "$prefix"/{lib64,lib/"$multiarch",lib}; do
                [[ -e $includes/$header && -e $libraries/$library ]] || continue
                [[ $prefix == /usr || $found == *"=$includes "* ]] || found+=" include=$includes folder=$libraries"
                return 0
            done
        done
    done
    return 1
}

# Wheels go best with wheels, and a toolkit with the system's libraries. Like make, this takes no paths with spaces.
# shellcheck disable=SC2046
find_part() {
    find_in "$1" "$2" "$root" "$root"/targets/* "${root%/*}/cudnn" && return
    [[ $root != */nvidia/cu* ]] && find_in "$1" "$2" /usr/local /usr && return
    find_in "$1" "$2" $(wheels) /usr/local /usr
}

# shellcheck disable=SC2046
if [[ -n ${1:-} ]]; then
    choose_nvcc "$1"
else
    choose_nvcc ${CUDA_HOME:+"$CUDA_HOME/bin/nvcc"} nvcc "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" ||
        choose_nvcc $(for wheel in $(wheels); do echo "$wheel/bin/nvcc"; done)
fi || missing "$(head -n 1 <<<"${fault:-nvcc was not found; install the CUDA toolkit, or set CUDA_HOME}")"

root=${nvcc%/bin/*}
found="nvcc=$nvcc release=$release cublas=libcublasLt.so.$major"
# cuDNN comes first, lest an older one in the toolkit hide it.
find_part cudnn.h libcudnn.so.9 || missing "cuDNN 9 was not found; try: pip install nvidia-cudnn-cu$major"
find_part cuda_runtime_api.h libcudart_static.a || missing "the CUDA runtime that goes with $nvcc was not found"
find_part cublasLt.h "libcublasLt.so.$major" || missing "cuBLAS $major was not found; add it to the toolkit in $root"
if find_part nccl.h libnccl.so.2; then found+=" nccl=yes"; fi
echo "$found" "$("$nvcc" --list-gpu-code | sed 's/sm_/generation=/' | xargs)"
