# shellcheck shell=bash
# Whole OpenACC and OpenMP programs in C, C++ and Fortran.

# Usage: is_right POLICY PROGRAM [ARGUMENT]...; leaves the report in report.json.
is_right() {
    needs "$PROGRAMS/$2" "an offload compiler for $2"
    exits 0 "$UMRUN" --openacc "$1" --stats=report.json "$PROGRAMS/$2" "${@:3}"
    same "$(cat out err)" right
    served report.json "$KIND"
    same "$(json report.json "d['launches'] > 0")" True
}

# Usage: is_right_in_place PROGRAM [ARGUMENT]...; for one that has no large allocation.
is_right_in_place() {
    needs "$PROGRAMS/$1" "an offload compiler for $1"
    exits 0 "$UMRUN" --stats=report.json "$PROGRAMS/$1" "${@:2}"
    same "$(cat out err)" right
    same "$(json report.json "d['launches'] > 0, d['counters']['reaches'] > 0")" '(True, True)'
}

copies_vanish() {
    same "$(json report.json "d['counters']['copied_bytes']")" 0
}

# Usage: right_every_way PROGRAM [ARGUMENT]...
right_every_way() {
    for policy in copy auto; do
        is_right "$policy" "$@"
        same "$(json report.json "d['counters']['spared_bytes']")" 0
    done
    is_right share "$@"
    copies_vanish
}

# Usage: right_when_helped PROGRAM [ARGUMENT]...
right_when_helped() {
    is_right auto "$@"
    is_right share "$@"
    copies_vanish
}

each_fortran_jacobi_with_implicit_copies() {
    right_every_way jacobi.acc-f
}

each_c_jacobi_needs_no_data_clauses() {
    right_every_way jacobi.acc
}

each_derived_types_need_no_deep_copy() {
    for blocks in 4 500; do
        right_when_helped multiblock.acc-f shallow "$blocks" 9999
    done
    right_when_helped multiblock.acc-f shallow 6 2
    is_right_in_place multiblock.acc-f shallow 6 1
}

each_manual_deep_copies_stay_right() {
    for blocks in 4 500; do
        for small_every in 2 9999; do
            right_every_way multiblock.acc-f deep "$blocks" "$small_every"
        done
    done
    UMSHIM_THRESHOLD=0 right_every_way multiblock.acc-f deep 6 2
}

each_fortran_pointers_in_openmp() {
    right_every_way pointers.omp-f
}

each_cxx_containers() {
    right_every_way containers.acc deep
    right_when_helped containers.acc
}

each_cxx_objects_in_openmp() {
    right_every_way objects.omp mapped
    right_when_helped objects.omp
}

each_cxx_code_on_small_data() {
    UMSHIM_THRESHOLD=1M is_right_in_place containers.acc
}

each_cxx_objects_on_small_data() {
    UMSHIM_THRESHOLD=1M is_right_in_place objects.omp
}

each_fortran_module_and_common_data() {
    is_right_in_place statics.acc-f
}

each_many_small_blocks_get_advice() {
    is_right_in_place rows.acc
    case $KIND in
    managed | migrating) holds '"setting":"UMSHIM_THRESHOLD=16K"' report.json ;;
    *) lacks UMSHIM_THRESHOLD report.json ;;
    esac
}

needs_unified_programs() {
    needs "$PROGRAMS/unified.omp" "an offload compiler for OpenMP"
    "$PROGRAMS/unified.omp" supported || skip "needs a compiler that knows unified shared memory"
}

each_unified_shared_memory_runs_on_the_gpu() {
    needs_unified_programs
    is_right auto unified.omp
}

each_unified_program_that_might_go_wrong_stays_on_the_cpu() {
    needs_unified_programs
    [[ ${TOOLCHAIN:-} != clang* ]] || skip "clang's never runs on the CPU"
    for setting in --reach=off --max-size=1M; do
        exits 0 "$UMRUN" "$setting" --stats=report.json "$PROGRAMS/unified.omp"
        same "$(json report.json "d['launches']")" 0
        one_line_matching 'requires unified shared memory.*not brought to the GPU' err
    done
    exits 0 "$UMRUN" "$PROGRAMS/unified_virtual.omp"
    one_line_matching 'virtual functions' err
}

each_repeated_copies_are_reported() {
    is_right auto jacobi.acc-f
    same "$(json report.json "d['recopied'][0]['memory'], d['recopied'][0]['count']")" "('$KIND', 160)"
    same "$(json report.json "[a['setting'] for a in d['advice']]")" "['UMSHIM_OPENACC=share']"
}

test_sharing_overrules_the_threshold() {
    exits 0 "$UMRUN" --openacc share --threshold 1M --stats=report.json true
    one_line_matching 'UMSHIM_THRESHOLD is ignored' err
    same "$(json report.json "d['threshold']")" 0
}

each_regions_fault_on_what_a_gpu_cannot_reach() {
    needs "$PROGRAMS/jacobi.acc" "an offload compiler for OpenACC"
    if "$UMRUN" --doctor | grep -q 'works in kernels: yes'; then skip "this GPU reaches any memory"; fi
    exits 1 "$PROGRAMS/jacobi.acc"
    holds 'illegal memory access\|ILLEGAL_ADDRESS' err
    exits 1 "$UMRUN" --threshold 1M --reach off "$PROGRAMS/containers.acc"
    holds 'illegal memory access\|ILLEGAL_ADDRESS' err
}
