# shellcheck shell=bash
# The CUDA runtime, the Python frameworks and NVIDIA's tools, none of which runs on the stand-in.

RUNTIME=$BUILD/tests/gpu/runtime

# Usage: runtime_case_is_right FORM CASE [LAUNCHER]...
runtime_case_is_right() {
    exits 0 "$UMRUN" --log error --stats=report.json "$RUNTIME-$1" "$2"
    same "$(cat out err)" right
    served report.json "$KIND"
    same "$(json report.json "d['cuda']['start']")" early
}

gpu_malloc_pointers_fail_alone_and_are_right_under_umrun() {
    needs "$RUNTIME-static" nvcc
    for form in static shared per-thread; do
        for name in kernel pointers reach; do
            runtime_case_is_right "$form" "$name"
        done
    done
    "$RUNTIME-static" pageable && return
    for name in kernel pointers reach; do
        exits 1 "$RUNTIME-static" "$name"
        holds 'illegal memory access' out
    done
}

gpu_the_runtime_behaves_as_it_does_alone() {
    needs "$RUNTIME-static" nvcc
    for name in copies registration reset capture library; do
        exits 0 "$RUNTIME-static" "$name"
        for form in static shared per-thread; do
            runtime_case_is_right "$form" "$name"
        done
        UMSHIM_THRESHOLD=0 runtime_case_is_right static "$name"
    done
}

framework_agrees() {
    python3 -c "import importlib.util as u; assert u.find_spec('$1')" 2>/dev/null || skip "needs $1"
    python3 "$SOURCE/tests/gpu/frameworks.py" "$1" >alone
    exits 0 "$UMRUN" --stats=report.json python3 "$SOURCE/tests/gpu/frameworks.py" "$1"
    cmp alone out
    lacks umshim err
    served report.json "$KIND"
    same "$(json report.json "d['launches'] > 0, d['counters']['reaches']")" '(True, 0)'
}

gpu_pytorch_agrees() {
    framework_agrees torch
}

gpu_cupy_agrees() {
    framework_agrees cupy
}

gpu_jax_agrees() {
    framework_agrees jax
}

# Usage: works_under TOOL [FLAG]...
works_under() {
    needs "$1"
    needs "$RUNTIME-static" nvcc
    for name in kernel copies; do
        exits 0 "$@" "$UMRUN" --stats=report.json "$RUNTIME-static" "$name"
        holds '^right$' out
        served report.json "$KIND"
        same "$(json report.json "d['launches'] > 0")" True
        rm -f report*
        exits 0 "$UMRUN" --stats=report.json "$@" "$RUNTIME-static" "$name"
        holds '^right$' out
        cat report*.json >all
        holds '"program":"runtime-static".*"launches":[1-9]' all
    done
}

gpu_under_compute_sanitizer() {
    works_under compute-sanitizer --error-exitcode 1
    holds 'ERROR SUMMARY: 0 errors' out
}

gpu_under_ncu() {
    needs ncu
    ncu --clock-control none --metrics gpu__time_duration.sum "$RUNTIME-static" copies >/dev/null || skip "ncu cannot profile here"
    works_under ncu --clock-control none --metrics gpu__time_duration.sum
    holds gpu__time_duration out
}
