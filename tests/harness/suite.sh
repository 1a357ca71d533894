# shellcheck shell=bash disable=SC2034
# What the shell suites share. A suite is a file of functions, each run in an empty directory:
#   test_*     once, on the stand-in      standin_*  for each kind, on the stand-in
#   each_*     for each kind, on both     gpu_*      for each kind, on hardware
# KIND and UMSHIM_MEMORY name the kind.

SOURCE=$PWD
UMRUN=${BUILD:-}/umrun
TESTS=${BUILD:-}/tests${TOOLCHAIN:+-$TOOLCHAIN}
PROGRAMS=$TESTS/programs
SKIPPED=77
TIME_LIMIT=${TIME_LIMIT:-400}

# Chooses a version of the stand-in, unless this is a run on hardware.
use_driver() {
    [[ $DRIVER == gpu ]] || export LD_LIBRARY_PATH=$BUILD/standin/${1:-13000}
}

fail() {
    echo "failed: $*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit "$SKIPPED"
}

needs() {
    command -v "$1" >/dev/null || skip "needs ${2:-$(basename "$1")}"
}

same() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

# Usage: holds PATTERN FILE
holds() {
    grep -q -- "$1" "$2" || fail "no line matches '$1' in: $(cat "$2")"
}

lacks() {
    ! grep -q -- "$1" "$2" || fail "a line matches '$1' in: $(cat "$2")"
}

one_line_matching() {
    holds "$1" "$2"
    same "$(wc -l <"$2") lines" "1 lines"
}

is_empty() {
    [[ ! -s $1 ]] || fail "unexpected output: $(cat "$1")"
}

# Usage: exits STATUS COMMAND...; leaves its output in the files out and err.
exits() {
    local status=0
    "${@:2}" >out 2>err || status=$?
    [[ $status == "$1" ]] || fail "exit status $status, expected $1: ${*:2}: $(cat out err)"
}

# Usage: json FILE EXPRESSION; prints a Python expression of the document d.
json() {
    python3 -c 'import json, sys; print(eval(sys.argv[2], {"d": json.load(open(sys.argv[1]))}))' "$@"
}

# Usage: served REPORT KIND; fails unless large allocations were of that kind, with no fall-back.
served() {
    same "$(json "$1" "d['kinds']['$2']['allocations'] > 0, d['counters']['fallbacks']")" "(True, 0)"
}
