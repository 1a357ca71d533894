# shellcheck shell=bash disable=SC2016
# --stats and --trace.

each_text_report_fits_a_screen() {
    exits 0 "$UMRUN" --stats "$PROGRAMS/demo"
    one_line_matching 'right$' out
    for line in 'started .* at the first large allocation, because the program links libcuda' "^  *$KIND  *1  *3.8 MiB" \
        'threshold, 64 KiB' '^Top sites.* main (demo)' 'in 1 launch$' '^Fall-backs none' 'resident.* virtual' 'reserved by the driver'; do
        holds "$line" err
    done
    (($(wc -l <err) <= 30)) || fail "too long: $(cat err)"
}

each_json_report_has_the_numbers() {
    exits 0 "$UMRUN" --stats=json "$PROGRAMS/demo"
    same "$(json err "d['kinds']['$KIND']['bytes'], d['peak_live_bytes'], d['counters']['pool_misses']")" '(4000000, 4000000, 1)'
    same "$(json err "d['sites'][0]['function'], [r['count'] for r in d['requests'] if r['from'] == 1 << 21]")" "('main', [1])"
    same "$(json err "d['counters']['prefetched_bytes']")" "$(case $KIND in managed) echo 4000000 ;; migrating) echo 4194304 ;; *) echo 0 ;; esac)"
}

standin_what_keeps_data_off_the_gpu_is_named() {
    [[ $KIND == migrating ]] || return 0
    exits 0 "$UMRUN" --limit 3M --stats "$PROGRAMS/demo"
    holds '^Try  *UMSHIM_LIMIT=auto' err
    STANDIN_NO_MANAGED=1 STANDIN_NO_HOST_HANDLES=1 exits 0 "$UMRUN" --memory auto --stats "$PROGRAMS/demo"
    holds 'large allocations are registered' err
    holds 'the shim does not move them to the GPU: the driver cannot map host memory' err
}

test_fall_backs_come_with_advice() {
    exits 1 "$UMRUN" --memory registered --pin-limit 1M --stats "$PROGRAMS/demo"
    holds '3.8 MiB in  *1 call .*past UMSHIM_PIN_LIMIT' err
    holds '^Try  *UMSHIM_PIN_LIMIT=[0-9]*M' err
    holds 'illegal address.* raise UMSHIM_PIN_LIMIT' err
    exits 0 "$UMRUN" --start eager --retain 0 --stats perl -e 'for (1..20) { my $x = "x" x (40e6 + $_); undef $x }'
    holds 'UMSHIM_RETAIN=' err
    holds 'UMSHIM_START=lazy' err
}

test_nothing_is_printed_unless_asked() {
    exits 0 "$UMRUN" sort /etc/passwd
    is_empty err
    exits 0 "$UMRUN" --stats sort /etc/passwd # It closes standard error before it exits.
    holds 'never started' err
    exits 0 "$UMRUN" --stats=/nonexistent/report true
    holds 'UMSHIM_STATS: cannot write /nonexistent/report' err
}

test_names_stay_text() {
    local name=$'odd "name" %s\\\n\xff'
    mkdir '100%p'
    cd '100%p' || return
    cp "$PROGRAMS/demo" "$name"
    exits 0 "$UMRUN" --stats='a b.json' --trace 'c d.json' "./$name"
    same "$(json 'a b.json' "ascii(d['program'])")" "'odd \"name\" %s\\\\\\n\\ufffd'"
    same "$(json 'c d.json' "d['traceEvents'][0]['args']['name'][:3]")" odd
}

each_trace_holds_the_run() {
    exits 0 "$UMRUN" --trace trace.json "$PROGRAMS/demo"
    json trace.json "[(e['ph'], e.get('cat'), e['name'], *e['args']) for e in d['traceEvents']]" >events
    for event in "'allocation', '$KIND'" "'allocation', 'free'" "'launch', 'add_one'" "'C', None, 'held', '$KIND'" "'start CUDA'"; do
        holds "$event" events
    done
    [[ $KIND != m* ]] || holds "'prefetch', 'to the GPU'" events
    [[ $KIND != migrating ]] || holds "'touch', 'back to the host'" events
}

test_each_process_has_valid_files_however_it_ends() {
    exits 137 "$UMRUN" --trace trace.json --stats=report-%p.json perl -MPOSIX -e '
        my $x = "x" x 1e6;
        for my $quick (0, 1) { if (fork) { wait } else { my $y = $x x 3; $quick ? _exit(0) : exit } }
        kill KILL => $$'
    same "$(echo trace*.json | wc -w) $(echo report-*.json | wc -w)" '3 1'
    for file in trace*.json; do
        same "$(json "$file" "len({e['pid'] for e in d['traceEvents']}), len(d['traceEvents']) > 2")" '(1, True)'
    done
}

test_a_wrapped_program_says_where_its_report_is() {
    exits 0 "$UMRUN" --stats=report.json sh -c '"$0"; :' "$PROGRAMS/demo"
    one_line_matching 'UMSHIM_STATS: demo writes /.*/report.[0-9]*.json$' err
    served "$(sed 's/.* writes //' err)" "$KIND"
}

test_a_long_trace_takes_no_memory() {
    exits 0 "$UMRUN" --trace trace.json --stats=json perl -e 'for (1..40000) { my $x = "x" x (70000 + $_); undef $x }'
    same "$(json trace.json "len(d['traceEvents']) > 150000")" True
    same "$(json err "d['peak_resident_bytes'] < 15e6")" True
}

test_few_descriptors_are_enough() {
    (ulimit -n 12 && "$UMRUN" --stats=report.json --trace trace.json /bin/true)
    same "$(json report.json "d['launches']") $(json trace.json "len(d['traceEvents']) > 0")" '0 True'
}

test_a_report_that_cannot_be_written_does_not_kill_the_program() {
    mkfifo pipe
    exec 3<>pipe
    exec 4>pipe 3<&-
    env --default-signal=PIPE "$UMRUN" --stats /bin/echo result 2>&4 >out
    same "$(cat out)" result
    (ulimit -f 0 && "$UMRUN" --stats=report.txt --trace trace.json /bin/true 2>/dev/null)
}
