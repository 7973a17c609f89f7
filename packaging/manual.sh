#!/bin/bash
# Prints the manual page, made from the program's --help texts.
#     manual.sh PROGRAM PREFIX
set -euo pipefail
program=$1 prefix=$2

# Whatever the text holds, roff prints it as it is.
literal() { sed -e 's/\\/\\e/g; s/-/\\-/g; s/"/\\(dq/g; s/`/\\(ga/g; s/\^/\\(ha/g; s/~/\\(ti/g' -e "s/'/\\\\(aq/g"; }

describe_command() {
    "$program" "$1" --help | literal | sed -E \
        -e '/^$/d' \
        -e 's/^usage: (espalier [^ ]+) +(.*)/.SS "\1"\n\\fB\1\\fR \2\n.PP/; t' \
        -e 's/^  \\-\\-help .*//; T option; d' \
        -e ':option' \
        -e 's/^  (\\-\\-[^ ]+)(( [^ ]+)*)  +(.*)/.TP\n\\fB\1\\fI\2\\fR\n\\\&\4/; t' \
        -e 's/^/\\\&/'
}

overview=$("$program" --help)
date=$(date --utc --date="@${SOURCE_DATE_EPOCH:-$(stat -c %Y "$program")}" +%F)
share=$(literal <<<"$prefix/share")

cat <<END
.TH ESPALIER 1 $date "$("$program" --version)"
.nh
.ad l
.SH NAME
espalier \\- $(sed -n '1s/^Espalier \(.*\)\.$/\1/p' <<<"$overview" | literal)
.SH SYNOPSIS
.B espalier
.I COMMAND ARGUMENT...
.RI [ options ]
.SH DESCRIPTION
Results go to standard output; progress, warnings and errors go to standard error.
Each command takes \\fB\\-\\-help\\fR.
$(literal <<<"$overview" | sed -En 's/^([A-Z]+) is (.)(.*)/.TP\n.B \1\n\u\2\3/p')
$(literal <<<"$overview" | sed -En 's/^(CFG|RECIPE):(.*)/.TP\n.B \1\nA file, or one of these names:\2./p')
.SH COMMANDS
END
sed -n 's/^  \([a-z]\+\) .*/\1/p' <<<"$overview" | while read -r command; do describe_command "$command"; done
cat <<END
.SH "EXIT STATUS"
0 if the work was done, 1 for bad input or a fault, and 2 for wrong usage.
.SH FILES
.TP
.I $share/espalier/cfg/
The cfgs and recipes that are found by name.
.TP
.I $share/doc/espalier/
The full manual, starting at README.md, and examples of the C library.
END
