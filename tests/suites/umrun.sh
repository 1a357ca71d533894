# shellcheck shell=bash disable=SC2016
# umrun's command line, and its --doctor.

test_it_becomes_the_program() {
    exits 7 "$UMRUN" sh -c 'exit 7'
    exits 143 "$UMRUN" sh -c 'kill $$'
    "$UMRUN" sh -c 'echo $$ >pid' &
    wait
    same "$(cat pid)" $!
    exits 0 "$UMRUN" --threshold 1M -- printf '[%s]' 'a b' '' '*' '$(x)' --help
    same "$(cat out err)" '[a b][][*][$(x)][--help]'
    same "$(trap '' HUP && "$UMRUN" grep SigIgn /proc/self/status)" "$(trap '' HUP && env grep SigIgn /proc/self/status)"
}

test_the_environment_passes_through() {
    # shellcheck disable=SC2317 # The inner shell calls it.
    module() { echo loaded; }
    export -f module
    echo 'echo sourced' >startup
    same "$(env 'odd.name=1' BASH_ENV=startup "$UMRUN" printenv odd.name)" 1
    same "$("$UMRUN" bash -c module)" loaded
    same "$(LD_PRELOAD='libm.so.6 libdl.so.2' "$UMRUN" "$UMRUN" printenv LD_PRELOAD)" "$BUILD/libumshim.so:libm.so.6:libdl.so.2"
}

test_flags_set_the_variables() {
    same "$(UMSHIM_LIMIT=bad "$UMRUN" --limit '2 GiB' --pin-limit=1g --driver_cpus 0 printenv UMSHIM_LIMIT UMSHIM_PIN_LIMIT UMSHIM_DRIVER_CPUS)" $'2 GiB\n1g\n0'
    exits 0 "$UMRUN" --version
    one_line_matching '^umrun [0-9]' out
    exits 0 "$UMRUN" --help
    holds '--threshold SIZE .*64K' out
}

test_mistakes_get_one_line() {
    exits 2 "$UMRUN" --threshold 64Q true
    one_line_matching '--threshold: "64Q" is not a size' err
    exits 2 "$UMRUN" --treshold 1 true
    one_line_matching '--treshold is not a flag' err
    exits 2 "$UMRUN" --limit
    one_line_matching '--limit needs a value' err
    exits 2 env UMSHIM_MEMROY=pinned "$UMRUN" true
    one_line_matching 'UMSHIM_MEMROY is not a setting.* MEMORY' err
    exits 2 "$UMRUN"
    exits 127 "$UMRUN" no-such-program
    one_line_matching 'no-such-program: No such file' err
    exits 126 "$UMRUN" /etc/passwd
    exits 0 env UMSHIM_PREFETCH=often LD_PRELOAD="$BUILD/libumshim.so" "$PROGRAMS/demo"
    one_line_matching 'UMSHIM_PREFETCH: "often" is not first|always|never' err
}

test_outputs_never_replace_a_program() {
    cp "$PROGRAMS/demo" app
    printf '#!/bin/sh\n' >script
    exits 2 "$UMRUN" --trace ./app true
    one_line_matching '--trace: .*"./app" is a program' err
    exits 2 "$UMRUN" --stats=script true
    exits 0 env UMSHIM_TRACE=app LD_PRELOAD="$BUILD/libumshim.so" true
    cmp app "$PROGRAMS/demo"
    same "$(cat script)" '#!/bin/sh'
}

test_natural_spellings_work_or_are_explained() {
    exits 0 "$UMRUN" --stats=text --prefetch off "$PROGRAMS/demo"
    holds ' 0 B prefetched' err
    exits 2 "$UMRUN" --stats=stdout true
    exits 2 "$UMRUN" --trace - true
    exits 2 "$UMRUN" --stats out.json true
    one_line_matching 'write --stats=out.json' err
    same "$(echo *)" 'err log out'
}

test_settings_that_undo_others_are_named() {
    exits 0 "$UMRUN" --memory off --stats true
    one_line_matching 'no report .*UMSHIM_MEMORY is off' err
    exits 0 "$UMRUN" --exclude true --stats true
    one_line_matching 'no report .*UMSHIM_EXCLUDE' err
    exits 1 "$UMRUN" --max-size 1K "$PROGRAMS/demo"
    holds 'UMSHIM_MAX_SIZE is below UMSHIM_THRESHOLD' err
    holds 'illegal address.*left out: unset .*UMSHIM_MAX_SIZE' err
    exits 1 "$UMRUN" --memory registered --pin-limit 8 --doctor true --threshold 0
    holds 'UMSHIM_PIN_LIMIT is 8 B, too low' out
    holds 'flags go before' err
}

test_it_works_through_links_and_from_odd_paths() {
    mkdir 'a b $c' bin
    cp "$BUILD"/{umrun,umshim-launcher,libumshim.so} 'a b $c'
    ln -s '../a b $c/umrun' bin/first
    ln -s first bin/second
    exits 0 env PATH="$PWD/bin:$PATH" second --stats=report.json sh -c 'cd / && exec "$0"' "$PROGRAMS/demo"
    is_empty err
    served report.json "$KIND"
    mv 'a b $c' a:b
    exits 126 a:b/umrun true
    one_line_matching "without ':'" err
}

test_programs_that_cannot_be_shimmed_are_named() {
    echo 'int main(void) { return 5; }' | cc -static -xc -o static - 2>/dev/null || skip "needs a static libc"
    exits 5 "$UMRUN" ./static
    one_line_matching 'static is statically linked and cannot be shimmed' err
    exits 1 "$UMRUN" --doctor ./static
    holds 'cannot be shimmed: it is statically linked' out
    cp /bin/true setuid
    chown nobody setuid 2>/dev/null || return 0
    chmod u+s setuid
    exits 0 "$UMRUN" ./setuid
    one_line_matching 'is setuid and cannot be shimmed' err
}

each_doctor_passes_and_names_the_kind() {
    exits 0 "$UMRUN" --retain 1G --doctor "$PROGRAMS/demo"
    for line in '^Driver  *CUDA 1' '^GPU 0 ' 'concurrent access: ' "will be $KIND memory" 'locked memory' RETAIN=1G \
        'CUDA starts at its first large allocation, because the program links libcuda' "^Self-test  passed.* $KIND memory"; do
        holds "$line" out
    done
}

test_doctor_describes_other_machines() {
    exits 0 env STANDIN_DEVICES=2 STANDIN_PAGEABLE=3 "$UMRUN" --doctor
    holds '^GPU 1 ' out
    holds 'yes (HMM)' out
    holds 'it still adds automatic prefetch' out
    exits 1 env STANDIN_INIT_ERROR=803 "$UMRUN" --doctor
    holds SYSTEM_DRIVER_MISMATCH out
    exits 1 env STANDIN_FAIL_NAME=cuCtxCreate "$UMRUN" --doctor
    holds '^Self-test  FAILED' out
    exits 1 "$UMRUN" --doctor no-such-program
    exits 0 "$UMRUN" --doctor "$PROGRAMS/choose_device-by-library"
    holds 'only if it calls cuInit itself, because choose_device.lib.so may set CUDA_VISIBLE_DEVICES' out
    use_driver 12020
    exits 0 "$UMRUN" --memory auto --doctor
    holds 'before 12.4 kernel arguments cannot be read' out
    holds 'migrating memory cannot be had: .* 12.5 would allow it' out
}

test_doctor_gives_the_recipe_for_nvidias_runtime() {
    gcc -shared -x c /dev/null -o libacchost.so
    gcc -x c - -o app -L. -Wl,--no-as-needed,-rpath="$PWD" -lacchost <<<'int main(void) {}'
    exits 0 "$UMRUN" --doctor ./app
    holds 'has not been run' out
    holds NVCOMPILER_ACC_CUDA_NOCOPY=1 out
    exits 0 "$UMRUN" --doctor "$PROGRAMS/demo"
    lacks NVCOMPILER out
}

test_the_environment_and_the_signal_mask_are_handed_on() {
    local start=(env -i --block-signal=CHLD --ignore-signal=INT SHELLOPTS=errexit PS1=prompt)
    same "$("${start[@]}" "$UMRUN" /usr/bin/env | grep -v ^LD_PRELOAD=)" "$("${start[@]}" /usr/bin/env)"
    same "$("${start[@]}" "$UMRUN" grep '^Sig[BI]' /proc/self/status)" "$("${start[@]}" grep '^Sig[BI]' /proc/self/status)"
}
