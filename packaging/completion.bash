# Bash completion for espalier. It reads the commands, options and cfgs' names from the program's --help.
# shellcheck shell=bash

# Prints what the word at the cursor stands for, as the help spells it: an option's value, or else an argument.
_espalier_wanted() {
    local help=$1 wanted='' place=0 word usage
    for word in "${COMP_WORDS[@]:2:COMP_CWORD-2}"; do
        if [[ $word == = ]]; then
            continue
        elif [[ -n $wanted ]]; then
            wanted=
        elif [[ $word != --* ]]; then
            place=$((place + 1))
        elif [[ $help =~ $'\n'"  $word "([^ ]+) ]]; then
            wanted=${BASH_REMATCH[1]}
        fi
    done
    help=${help%%$'\n'*}
    help=${help%% --*}
    read -ra usage <<<"${help%% \[*}"
    place=$((place + 3))
    [[ $place -lt ${#usage[@]} || ${usage[-1]} != *... ]] || place=-1
    echo "${wanted:-${usage[place]-}}"
}

_espalier() {
    local program=${1/#\~\//$HOME/} current=${2#=} help wanted words='' files=()
    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
        words="$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p') --help --version"
    elif ! help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null); then
        return
    elif [[ $current == -* ]]; then
        words=$(sed -n 's/^  \(--[^ ]*\) .*/\1/p' <<<"$help")
    else
        wanted=$(_espalier_wanted "$help")
        case $wanted in
        *CFG* | ROW... | RECIPE)
            [[ $wanted == RECIPE ]] || wanted=CFG
            words=$("$program" --help | sed -n "s/^$wanted://p")
            mapfile -t files < <(compgen -f -- "$current")
            compopt -o filenames 2>/dev/null
            ;;
        *'|'*) words=$(tr '|' '\n' <<<"$wanted" | grep -v '[[:upper:]]') ;;
        esac
    fi
    # Unlike compgen -W, this expands nothing that a name may hold.
    mapfile -t COMPREPLY < <(tr ' ' '\n' <<<"$words" | start=$current awk 'NF && index("^" $0, "^" ENVIRON["start"]) == 1')
    COMPREPLY+=("${files[@]}")
}

complete -o default -o bashdefault -F _espalier espalier
