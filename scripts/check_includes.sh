#!/bin/bash
# Fails if one of the given C, C++ or CUDA files includes what docs/architecture.md does not allow it.
#     check_includes.sh FILE...      by their paths from the top of the repository
set -euo pipefail

awk '
BEGIN {
    uses["base"] = uses["include"] = uses["examples"] = ""
    uses["nn"] = uses["data"] = uses["cluster"] = "base"
    uses["infer"] = "nn data base"
    uses["library"] = "include infer " uses["infer"]
    uses["prune"] = "infer " uses["infer"]
    uses["train"] = "prune " uses["prune"]
    uses["jobs"] = "train " uses["train"]
    uses["cli"] = "cluster jobs " uses["jobs"]
    uses["tests"] = uses["scripts"] = "include jobs " uses["jobs"]
}
function refuse(reason) {
    print FILENAME ":" FNR ": " reason > "/dev/stderr"
    failed = 1
}
function layer(path) { return substr(path, 1, index(path, "/") - 1) }
function back_end(path) { return match(path, /^nn\/backend\/[^\/]+\//) ? substr(path, 1, RLENGTH) : "" }

match($0, /^[ \t]*#[ \t]*include[ \t]*["<][^">]*/) {
    header = substr($0, 1, RLENGTH)
    quoted = header ~ /"/
    sub(/^[^"<]*./, "", header)
    file = FILENAME
    sub(/^\.\//, "", file)
    from = layer(file)
    to = layer(header)
    if (header ~ /^(cuda|cudnn|cublas|nccl|nvrtc|cub\/|thrust\/)|\/cuda\/|\.cuh$/ && file !~ /\/cuda\/|^tests\/test_cuda/)
        refuse(header " belongs under a cuda/ folder")
    else if (header ~ /(^|\/)mpi(-ext)?\.h$/ && !quoted && from != "cluster")
        refuse(header " belongs in cluster/")
    else if (!quoted && !(to in uses))
        next
    else if (!(from in uses) || !(to in uses) || header ~ /\.\.\//)
        refuse("name the file and " header " by their paths from the top of the repository")
    else if (from != to && !index(" " uses[from] " ", " " to " "))
        refuse(from "/ may not include " header)
    else if (file ~ /^nn\/(graph|ops|blocks|math|formats)\// && header ~ /^nn\/backend\//)
        refuse("what describes a network may not include " header)
    else if (back_end(header) && back_end(header) != back_end(file) && file !~ /^(tests|library|jobs\/selftest)\//)
        refuse(header " is private to its back end; use nn/backend/backend.h")
}
END { exit failed }
' "$@" </dev/null
