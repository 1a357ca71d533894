# Completion for umrun. The flags and their words are read from its --help.
_umrun() {
    local current=${COMP_WORDS[COMP_CWORD]} help flag='' words index
    help=$("${COMP_WORDS[0]/#~\//$HOME/}" --help 2>/dev/null)
    for ((index = 1; index < COMP_CWORD; index++)); do
        case ${COMP_WORDS[index]} in
        =) flag=${COMP_WORDS[index - 1]} ;;
        :) flag=: ;; # The shell splits nice:5 into three words.
        -*) grep -q -- "^  ${COMP_WORDS[index]} " <<<"$help" && flag=${COMP_WORDS[index]} ;;
        *)
            [[ -n $flag ]] || break
            flag=''
            ;;
        esac
    done
    if [[ $current == = ]]; then
        flag=${COMP_WORDS[COMP_CWORD - 1]} current=''
    fi

    if ((index < COMP_CWORD)); then
        # Past the program's name, its own completion applies.
        declare -F _command_offset >/dev/null && _command_offset "$index"
    elif [[ $flag == --trace ]]; then
        COMPREPLY=() # The shell then offers files.
    elif [[ -n $flag ]]; then
        words=$(sed -n "s/^  ${flag}[ []=\?\([^] ]*\).*/\1/p" <<<"$help" | tr '|' '\n' | grep '^[a-z]')
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
    elif [[ $current == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "--version $(grep -o '^  --[a-z-]*' <<<"$help")" -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    fi
}
complete -o default -F _umrun umrun
