# shellcheck shell=bash
# Every driver call that comes through the shim fails in turn.

fail_each_call_with() {
    local call=0
    export STANDIN_FAIL_ERROR=$1 STANDIN_LOG=$PWD/driver.log UMSHIM_RETAIN=0 UMSHIM_LOG=off
    while ((call == 0)) || grep -q failed driver.log; do
        : >driver.log
        STANDIN_FAIL_CALL=$((++call)) exits 0 "$UMRUN" "$BUILD/tests/preload/faults" the_heap_keeps_its_data
    done
    ((call > 50)) || fail "only $call calls"
}

standin_each_call_runs_out_of_memory() {
    fail_each_call_with 2
}

standin_each_call_fails_for_no_reason() {
    fail_each_call_with 999
}
