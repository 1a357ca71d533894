# shellcheck shell=bash
# Every driver call that comes through the shim fails in turn.

# Usage: fail_each_call_with ERROR [PATTERN]; the pattern matches what the shim may abort with.
fail_each_call_with() {
    local call=0
    export STANDIN_FAIL_ERROR=$1 STANDIN_LOG=$PWD/driver.log UMSHIM_RETAIN=0 UMSHIM_LOG=off
    while ((call == 0)) || grep -q failed driver.log; do
        : >driver.log
        call=$((call + 1))
        STANDIN_FAIL_CALL=$call "$UMRUN" "$BUILD/tests/preload/faults" the_heap_keeps_its_data 2>err ||
            { [[ -n ${2:-} ]] && grep -q "$2" err; } || fail "at call $call: $(cat err)"
    done
    ((call > 50)) || fail "only $call calls"
}

standin_each_call_runs_out_of_memory() {
    fail_each_call_with 2
}

standin_each_call_fails_for_no_reason() {
    fail_each_call_with 999
}

# The shim tries a call three times where it cannot do without it. After that it may stop the
# program, and must say why; it must never go on with wrong data.
standin_each_call_keeps_failing() {
    [[ $KIND == migrating ]] || return 0
    STANDIN_FAIL_TIMES=3 fail_each_call_with 2 'cannot map the data\|cannot wait for\|was lost there\|cannot be sent'
}
