# shellcheck shell=bash disable=SC2016
# Other people's programs, the start rule, other allocators and the loader.

# Each of these prints the same with and without the shim.
WORKLOADS=(
    'x=$(seq 200000); y=$x${x: -500000}; (echo "$y" | md5sum); echo ${#y}'
    'seq 300000 | rev | sort --parallel=2 -S 20M | md5sum'
    'rm -rf r; git init -q r; cd r; seq 300000 >f; git add f; git write-tree; git gc -q; git fsck 2>&1 | grep -vc notice'
    'cc -O2 -S -o - -I"$SOURCE" -D_GNU_SOURCE "$SOURCE/shim/base/values.c" | md5sum'
    'perl -e '\''@a = map { "x" x (1000 * $_) } 1..300; if (fork) { wait } else { $a[200] .= "y" } print length(join "", @a), "\n"'\'
    'python3 -c "import zlib, json; print(zlib.crc32(zlib.compress(json.dumps(list(range(300000))).encode())))"'
)

# Usage: workloads_agree KIND [FLAG]...
workloads_agree() {
    export SOURCE
    for workload in "${WORKLOADS[@]}"; do
        bash -c "$workload" >alone || true
        rm -f report*
        "$UMRUN" --stats=report.json "${@:2}" bash -c "$workload" >out 2>err || true
        [[ -s alone ]] || fail "no output from: $workload"
        cmp alone out
        is_empty err
        cat report*.json >all
        holds "\"$1\":{\"allocations\":[1-9]" all
    done
}

test_ordinary_programs_agree_and_never_load_the_driver() {
    export STANDIN_LOG=$PWD/driver.log
    workloads_agree unregistered
    workloads_agree unregistered --threshold 0
    is_empty driver.log
    exits 1 "$UMRUN" python3 -c 'x = bytes(1 << 20); exit("libcuda" not in open("/proc/self/maps").read())'
}

standin_ordinary_programs_agree_on_the_drivers_memory() {
    workloads_agree "$KIND" --start eager
}

each_demo_is_right() {
    exits 0 "$UMRUN" --stats=report.json "$PROGRAMS/demo"
    served report.json "$KIND"
    same "$(json report.json "d['cuda']['start']")" early
}

test_demo_fails_alone() {
    exits 1 "$PROGRAMS/demo"
    holds 'CUDA error 700' out
}

test_without_a_driver_a_gpu_program_runs_on() {
    needs "$PROGRAMS/jacobi.acc" "GCC's nvptx offload compiler"
    unset LD_LIBRARY_PATH
    if "$UMRUN" --doctor | grep -q ^Driver; then skip "a driver is installed"; fi
    exits 0 "$UMRUN" "$PROGRAMS/jacobi.acc"
    one_line_matching 'no CUDA driver: libcuda.so.1' err
}

each_devices_may_be_chosen_after_a_large_malloc() {
    for program in choose_device choose_device-by-library; do
        exits 0 env CUDA_VISIBLE_DEVICES=7,8 "$UMRUN" --stats=report.json "$PROGRAMS/$program"
        same "$(cat out err)" 1
        same "$(json report.json "d['cuda']['start'], d['kinds']['unregistered']['allocations']")" "('program', 1)"
    done
}

# Usage: runs_on_owned_memory COMMAND...
runs_on_owned_memory() {
    exits 0 "$UMRUN" --start eager --stats=report.json "$@"
    is_empty err
    same "$(json report.json "d['kinds']['$KIND']['allocations'] > 0")" True
}

each_cxx_operators() {
    runs_on_owned_memory "$PROGRAMS/operators"
    runs_on_owned_memory "$PROGRAMS/operators-own"
    runs_on_owned_memory "$PROGRAMS/plugin_host" local "$PROGRAMS/operators.so"
}

standin_beside_the_programs_own_allocator() {
    export MALLOC_CONF=junk:true TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD=$((1 << 62))
    for library in libjemalloc.so.2 libtcmalloc_minimal.so.4; do
        [[ -f $(cc -print-file-name="$library") ]] || skip "needs $library"
        c++ -std=c++17 -I"$SOURCE" "$SOURCE/tests/programs/operators.cc" -o linked -l:"$library"
        runs_on_owned_memory ./linked
        LD_PRELOAD=$library runs_on_owned_memory "$PROGRAMS/plugin_host" deepbind "$PROGRAMS/deepbound.lib.so"
        LD_PRELOAD=$library runs_on_owned_memory "$BUILD/tests/preload/shadow" with_the_default_threshold
        LD_PRELOAD=$library runs_on_owned_memory --log error "$BUILD/tests/preload/fork" fork_among_allocating_threads
    done
}

test_a_program_built_with_address_sanitizer() {
    cc -fsanitize=address -D_GNU_SOURCE -I"$SOURCE" -o checked "$SOURCE"/tests/{programs/demo,harness/gpu}.c
    ASAN_OPTIONS=detect_leaks=0 runs_on_owned_memory setarch -R ./checked
}

# Usage: sanitized NAME SOURCE; runs it under umrun.
sanitized() {
    cc -fsanitize="$1" -pthread -xc - -o "$1" <<<"#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
$2"
    setarch -R "$UMRUN" "./$1"
}

test_sanitizers_find_what_they_do_alone_in_a_program_with_no_gpu_use() {
    exits 1 sanitized address 'int main(void) { volatile char *p = malloc(1 << 20); return p[1 << 20]; }'
    holds heap-buffer-overflow err
    exits 0 sanitized thread 'static void *run(void *p) { free(malloc(1 << 20)); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); return fork() < 0; }'
}

each_deepbound_library_can_free_what_it_is_handed() {
    runs_on_owned_memory "$PROGRAMS/plugin_host" deepbind "$PROGRAMS/deepbound.lib.so"
}

each_constructor_may_wait_for_an_allocating_thread() {
    runs_on_owned_memory "$PROGRAMS/plugin_host" local "$PROGRAMS/constructor.lib.so"
}

test_dlsym_and_dlopen_keep_their_caller() {
    exits 0 "$PROGRAMS/plugin_host" local "$PROGRAMS/scopes.lib.so"
    exits 0 "$UMRUN" "$PROGRAMS/plugin_host" local "$PROGRAMS/scopes.lib.so"
}

each_other_preload_still_sees_its_calls() {
    LD_PRELOAD=$PROGRAMS/other_preload.lib.so runs_on_owned_memory "$PROGRAMS/demo"
    holds 'saw malloc, dlsym and 1 launch' out
    same "$(json report.json "d['launches']")" 1
}

each_unknown_runtime_keeps_its_copies() {
    runs_on_owned_memory --openacc share "$PROGRAMS/plugin_host" local "$PROGRAMS/other_runtime.lib.so"
}

test_named_programs_and_libraries_are_left_out() {
    exits 0 "$UMRUN" --exclude 'mpirun, other_runtime' --start eager --stats=report.json sh -c \
        '! "$0" local "$1"' "$PROGRAMS/plugin_host" "$PROGRAMS/other_runtime.lib.so"
    same "$(json report.*.json "d['fallbacks']['excluded']['count']")" 1
    exits 1 "$UMRUN" --exclude demo "$PROGRAMS/demo"
    holds 'CUDA error 700' out
}

each_interface_from_fortran() {
    needs "$PROGRAMS/api-f" gfortran
    local number
    number=$(case $KIND in registered) echo 2 ;; pinned) echo 3 ;; managed) echo 4 ;; migrating) echo 5 ;; esac)
    same "$("$UMRUN" --start eager "$PROGRAMS/api-f")" "T 0 0 $number 0 0 80000 0 0"
    same "$("$PROGRAMS/api-f")" 'F 1 0 0 1 1 -1 1 -1'
}

each_interface_and_multiprocessing_from_python() {
    same "$("$UMRUN" python3 "$SOURCE/tests/programs/api.py")" "$KIND"
}
