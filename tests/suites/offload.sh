# shellcheck shell=bash
# Whole OpenACC and OpenMP programs in C, C++ and Fortran.

# Usage: is_right POLICY PROGRAM [ARGUMENT]...; leaves the report in report.json.
is_right() {
    needs "$PROGRAMS/$2" "GCC's nvptx offload compiler"
    exits 0 "$UMRUN" --openacc "$1" --stats=report.json "$PROGRAMS/$2" "${@:3}"
    same "$(cat out err)" right
    served report.json "$KIND"
    same "$(json report.json "d['launches'] > 0")" True
}

copies_vanish() {
    same "$(json report.json "d['counters']['copied_bytes']")" 0
}

# Usage: right_both_ways PROGRAM [ARGUMENT]...
right_both_ways() {
    is_right copy "$@"
    same "$(json report.json "d['counters']['spared_bytes']")" 0
    is_right share "$@"
}

each_fortran_jacobi_loses_its_implicit_copies() {
    right_both_ways jacobi.acc-f
    copies_vanish
    is_right auto jacobi.acc-f
    same "$(json report.json "d['counters']['copied_bytes'] == 0")" "$([[ $KIND == managed ]] && echo True || echo False)"
}

each_c_jacobi_needs_no_data_clauses() {
    right_both_ways jacobi.acc
    copies_vanish
}

each_derived_types_need_no_deep_copy() {
    for blocks in 4 500; do
        is_right share multiblock.acc-f shallow "$blocks" 9999
        copies_vanish
    done
    UMSHIM_THRESHOLD=0 is_right share multiblock.acc-f shallow 6 2
}

each_manual_deep_copies_stay_right() {
    for blocks in 4 500; do
        for small_every in 2 3 9999; do
            right_both_ways multiblock.acc-f deep "$blocks" "$small_every"
        done
        copies_vanish
    done
    UMSHIM_THRESHOLD=0 right_both_ways multiblock.acc-f deep 6 2
}

each_fortran_pointers_in_openmp() {
    right_both_ways pointers.omp-f
    copies_vanish
}

each_cxx_containers() {
    right_both_ways containers.acc deep
    copies_vanish
    is_right share containers.acc
    copies_vanish
}

each_repeated_copies_are_reported() {
    is_right copy jacobi.acc-f
    same "$(json report.json "d['recopied'][0]['memory'], d['recopied'][0]['count']")" "('$KIND', 160)"
    [[ $KIND == managed ]] || is_right auto jacobi.acc-f
    same "$(json report.json "[a['setting'].split('=')[0] for a in d['advice']]")" "['UMSHIM_OPENACC']"
}

each_regions_fault_on_what_a_gpu_cannot_reach() {
    needs "$PROGRAMS/jacobi.acc" "GCC's nvptx offload compiler"
    if "$UMRUN" --doctor | grep -q 'works in kernels: yes'; then skip "this GPU reaches any memory"; fi
    exits 1 "$PROGRAMS/jacobi.acc"
    holds 'illegal memory access\|ILLEGAL_ADDRESS' err
    exits 1 "$UMRUN" --threshold 1M "$PROGRAMS/containers.acc"
    holds 'illegal memory access\|ILLEGAL_ADDRESS' err
}
