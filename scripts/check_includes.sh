#!/bin/bash
# Fails if one of the given C files includes a header of a layer that is not below its own:
#     cli -> jobs -> train -> prune -> infer -> nn, data -> base
#                            library -> infer and below, and the public header in include
# or includes a CUDA header from outside a cuda/ folder.
set -euo pipefail

awk '
BEGIN {
    rank["base"] = 1; rank["nn"] = rank["data"] = 2; rank["infer"] = 3; rank["prune"] = 4
    rank["train"] = 5; rank["jobs"] = 6; rank["cli"] = 7; rank["tests"] = rank["scripts"] = 8
    rank["include"] = 3; rank["library"] = 4
}
function refuse(reason) {
    print FILENAME ":" FNR ": " reason > "/dev/stderr"
    failed = 1
}
/^#include "/ {
    split(FILENAME, from, "/")
    split(substr($2, 2), to, "/")
    if (!(from[1] in rank) || !(to[1] in rank))
        refuse("name the file and " $2 " by their paths from the top of the repository")
    else if (from[1] != to[1] && (rank[to[1]] >= rank[from[1]] || to[1] == "library"))
        refuse(from[1] "/ may not include " $2)
}
/^#include <(cuda|cudnn|cublas|nccl)/ && FILENAME !~ /\/cuda\// { refuse($2 " belongs under a cuda/ folder") }
END { exit failed }
' "$@" </dev/null
