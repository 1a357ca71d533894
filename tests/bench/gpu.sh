# shellcheck shell=bash disable=SC2154
# The rows of `make bench-gpu`. "By hand" is the same program with a driver allocation for each block.
ROUNDS=${ROUNDS:-1}
FRAMES=${FRAMES:-1200}
MANAGED_MIB=${MANAGED_MIB:-512}
driver=$bench/driver managed=$bench/managed
export UMSHIM_PIN_LIMIT=15G

bench_pairs() {
    for setting in '1 0' '2 0' '2 1' '16 0'; do
        read -r threads crossing <<<"$setting"
        compare "$kind: large pair, $threads thread(s)$( ((crossing == 0)) || echo ', crossing'); by hand" ns '<=0.001' \
            "$driver" by-hand mixed "$threads" $((threads > 2 ? 4 : 24)) "$crossing" -- \
            "$umrun" "$driver" mixed "$threads" 1000000 "$crossing"
    done
}

bench_launches() {
    local base shim label forms=('3 device pointers' '512-byte struct' '3 malloc pointers' 'small, static, stack')
    for setting in '10 0' '100000 0' '10 1' '10 2' '10 3'; do
        read -r blocks form <<<"$setting"
        label="$kind: launch, ${forms[form]}, $blocks live blocks"
        wanted "$label" || continue
        read -r base shim < <("$umrun" "$driver" launch "$blocks" "$form")
        row "$label" ns '<=1.05' "$base" "$shim"
    done
    compare "$kind: launch and wait, small heap block; by hand" us - \
        "$driver" by-hand small-block -- "$umrun" "$driver" small-block
    compare "$kind: small pair, once kernels reach the heap" ns - "$driver" small-pairs 0 -- "$umrun" "$driver" small-pairs 1
}

bench_frames() {
    local base shim i=0
    wanted "$kind: frames" || return 0
    read -ra base < <("$driver" by-hand frames $((FRAMES / 4)))
    read -ra shim < <("$umrun" --reserve 128M --reach off "$driver" frames "$FRAMES")
    for figure in {malloc,free}', '{median,'99.9th percentile',worst}; do
        row "$kind: frames, $figure; by hand" us - "${base[i]}" "${shim[i]}"
        i=$((i + 1))
    done
    echo "$kind: frames, driver calls in the loop: ${shim[i]} (the target for both 99.9th percentiles is 10 us)"
}

bench_transfers() {
    [[ -x $bench/transfers ]] || return 0
    for size in 18 300; do
        for direction in up down; do
            # Left to itself, an array that is only copied would leave the link.
            local copies=("$bench/transfers" malloc "$direction" "$size" 21)
            UMSHIM_PREFETCH=never alone_and_shimmed "$kind: cudaMemcpy $direction, $size MiB" GB/s '>=3' "${copies[@]}"
            UMSHIM_PREFETCH=never compare "$kind: cudaMemcpy $direction, $size MiB; hand-pinned" GB/s '>=0.95' \
                "$bench/transfers" pinned "$direction" "$size" 21 -- "$umrun" "${copies[@]}"
            compare "$kind: cudaMemcpy $direction, $size MiB, repeated; hand-pinned" GB/s '>=0.95' \
                "$bench/transfers" pinned "$direction" "$size" 21 -- "$umrun" "${copies[@]}"
        done
    done
    for rounds in 1 20 60; do
        ROUNDS=3 whole_program "$kind: whole run, $rounds round trip(s) of 64 MiB" - - "$bench/transfers" malloc both 64 "$rounds"
    done
}

has_module() {
    python3 -c "import importlib.util as u; assert u.find_spec('$1')" 2>/dev/null
}

bench_python() {
    for framework in torch cupy; do
        has_module "$framework" || continue
        for size in 4 100; do
            alone_and_shimmed "$kind: NumPy to $framework and back, $size MiB" ms '<=0.5' python3 "$here/arrays.py" "$framework" "$size"
        done
    done
}

# Usage: against_registered LABEL UNIT TARGET COMMAND...
against_registered() {
    compare "$kind: $1; registered" "$2" "$3" "$umrun" --memory registered "${@:4}" -- "$umrun" "${@:4}"
}

# Usage: bench_triad NAME PROGRAM TARGET
bench_triad() {
    local triad=("$2" triad) target=-
    [[ -x $2 ]] || return 0
    [[ $kind != managed && $kind != migrating ]] || target=$3
    alone_and_shimmed "$kind: $1 triad, 128 MiB" us "$target" "${triad[@]}" 131072 21 0
    UMSHIM_OPENACC=share alone_and_shimmed "$kind: $1 triad, 128 MiB, share" us '<=0.167' "${triad[@]}" 131072 9 0
    alone_and_shimmed "$kind: $1 triad, 5 MiB" us '<=0.5' "${triad[@]}" 5000 301 0
    alone_and_shimmed "$kind: $1 triad, 64 KiB" us '<=0.5' "${triad[@]}" 64 2001 0
}

bench_regions() {
    local triad=("$bench/regions.acc" triad) stencil=$bench/stencil.acc-f
    [[ -x $bench/regions.acc ]] || return 0
    bench_triad OpenACC "$bench/regions.acc" '<=0.01'
    bench_triad 'GCC OpenMP' "$bench/regions.omp" '<=0.01'
    bench_triad 'clang OpenMP' "$build/tests-clang-19/bench/regions.omp" '<=0.025'
    alone_and_shimmed "$kind: OpenACC triad, static 32 MiB" us '<=0.5' "${triad[@]}" 32768 21 3
    against_registered 'OpenACC triad, one data region' us '<=1.1' "${triad[@]}" 131072 201 1
    for setting in '1500 2000' '20000 300' '131072 100'; do
        read -r size rounds <<<"$setting"
        against_registered "OpenACC triad, host work, $size KiB" us '<=1.1' "${triad[@]}" "$size" "$rounds" 2
    done
    for side in 200 1000 3000; do
        alone_and_shimmed "$kind: OpenACC Fortran, side $side" us - "$stencil" "$side"
        compare "$kind: OpenACC Fortran, side $side; tuned" us '<=1.3' "$stencil" "$side" tuned -- "$umrun" "$stencil" "$side"
        compare "$kind: OpenACC Fortran, side $side, share; tuned" us '<=1.3' "$stencil" "$side" tuned -- \
            "$umrun" --openacc share "$stencil" "$side"
    done
}

# Usage: against_cuda_malloc LABEL TARGET WORKLOAD MIB
against_cuda_malloc() {
    compare "$kind: $1, $4 MiB; by hand" ms "$2" "$bench/kernels" "$3" device "$4" -- \
        "$umrun" "$bench/kernels" "$3" malloc "$4"
}

bench_placement() {
    [[ -x $bench/kernels ]] || return 0
    for size in 0.5 24 700; do
        against_cuda_malloc 'triad' '<=1.031' stream "$size"
        against_cuda_malloc 'stencil' '<=1.031' stencil "$size"
    done
    ROUNDS=3 against_cuda_malloc 'to the GPU' '<=1.3' up 1024
    ROUNDS=3 against_cuda_malloc 'back to the CPU' '<=2' back 1024
    for size in 64 256 1024; do
        against_cuda_malloc 'stencil with halos' '<=1.5' halos "$size"
    done
    for size in 0.125 3 40 1024; do
        against_registered "taking turns, $size MiB" ms '<=1.15' "$bench/kernels" turns malloc "$size"
    done
    against_registered '1.5 times the limit, 1536 MiB' ms '<=1' --limit 1G "$bench/kernels" six malloc 1536
    ! has_module cupy || compare "$kind: CuPy kernel on NumPy, 500 MiB; on CuPy" ms '<=1.031' \
        python3 "$here/arrays.py" cupy-kernel 500 -- "$umrun" python3 "$here/arrays.py" numpy-kernel 500
}

bench_solver() {
    [[ -x $bench/solver.acc ]] || return 0
    for side in 50 200; do
        compare "$kind: solver, no clauses, side $side; data regions" ms '<=1.15' \
            "$bench/solver.acc" solve "$side" 500 1 -- "$umrun" "$bench/solver.acc" solve "$side" 500 0
    done
    against_registered 'solver, no clauses, side 100' ms - "$bench/solver.acc" solve 100 200 0
}

# Demand paging is what recompiling with -gpu=managed gives.
bench_prefetch() {
    for size in 16 1024; do
        compare "$kind: first kernel, $size MiB; demand paging" ms '<=0.5' \
            "$driver" by-hand first-kernel "$size" 0 -- "$umrun" "$driver" first-kernel "$size" 0
        compare "$kind: first kernel, $size MiB; prefetch by hand" ms '<=1.05' \
            "$driver" by-hand first-kernel "$size" 1 -- "$umrun" "$driver" first-kernel "$size" 0
    done
}

# The driver's own managed memory, with no shim. A target here is a guess that the design rests on.
bench_managed_guesses() {
    local label target workload base base_number other number
    while IFS='|' read -r label target workload base other; do
        read -r base base_number <<<"$base"
        read -r other number <<<"$other"
        wanted "$kind: $label" || continue
        [[ $workload != reuse || $("$managed" malloc can-discard 1) == 1 ]] || continue
        compare "$kind: $label" ms "$target" "$managed" "$base" "$workload" "$MANAGED_MIB" "$base_number" -- \
            "$managed" "$other" "$workload" "$MANAGED_MIB" "$number"
    done <<'ROWS'
first touch, 1 thread; malloc|<=1|first-touch|malloc 1|managed 1
first touch, 8 threads; malloc|<=1|first-touch|malloc 8|managed 8
first touch, advised; not advised|<=1|first-touch|managed 1|advised 1
CPU streaming; malloc|<=1.05|streaming|malloc|managed
CPU random updates; malloc|<=1.15|random-updates|malloc|managed
GPU demand paging; prefetch|>=2|to-gpu|managed 1|managed 0
CPU fault-back; prefetch|>=1|to-cpu|managed 1|managed 0
launch after a redundant prefetch; none|-|resident-launch|managed 0|managed 1
new block and its free; malloc|-|new-block|malloc|managed
new block and its free; pinned|<=1|new-block|pinned|managed
reuse from the GPU, discarded; kept|<=1|reuse|managed 0|managed 1
ROWS
}

# Usage: bench_managed_copy LABEL MEMORY PAGEABLE_TARGET PINNED_TARGET WAY GENERIC UNTOUCHED
bench_managed_copy() {
    local label="$kind: $1" copies=(copies-with-faults "$MANAGED_MIB" "${@:5}") pageable pinned own
    wanted "$label; pageable" || wanted "$label; pinned" || return 0
    read -ra pageable < <("$managed" malloc "${copies[@]}")
    read -ra pinned < <("$managed" pinned "${copies[@]}")
    read -ra own < <("$managed" "$2" "${copies[@]}")
    row "$label; pageable" ms "$3" "${pageable[1]}" "${own[1]}"
    row "$label; pinned" ms "$4" "${pinned[1]}" "${own[1]}"
    echo "$label, major faults a round: ${own[0]} (pageable ${pageable[0]}, pinned ${pinned[0]})"
}

bench_managed_copies() {
    local way names=('' HtoD DtoH) directions=('' up down)
    for way in 1 2; do
        bench_managed_copy "${names[way]}, CPU-resident" managed '<=1.05' - "$way" 0 0
        bench_managed_copy "${names[way]}, untouched" managed '<=1.05' - "$way" 0 1
        bench_managed_copy "${names[way]}, advised" advised '<=1.05' - "$way" 0 0
        bench_managed_copy "cuMemcpy ${directions[way]}, CPU-resident" managed - - "$way" 1 0
        bench_managed_copy "cuMemcpy ${directions[way]}, untouched" managed - - "$way" 1 1
        bench_managed_copy "cuMemcpy ${directions[way]}, advised" advised '<=1' '<=1.1' "$way" 1 0
    done
}

# Programs that already move their own data must lose nothing to the default settings.
bench_default() {
    local triad=("$bench/regions.acc" triad $((MANAGED_MIB * 1024 / 4)) 21)
    local -x UMSHIM_MEMORY=auto
    alone_and_shimmed "$kind: auto, HtoD and DtoH, host work" ms '<=1.05' "$managed" malloc copies "$MANAGED_MIB" 3 0 0
    alone_and_shimmed "$kind: auto, cuMemcpy both ways, host work" ms '<=1.05' "$managed" malloc copies "$MANAGED_MIB" 3 1 0
    alone_and_shimmed "$kind: auto, registered buffer, host work" ms '<=1.05' "$managed" registered copies "$MANAGED_MIB" 3 0 0
    [[ -x $bench/regions.acc ]] || return 0
    alone_and_shimmed "$kind: auto, OpenACC copy, host work" us '<=1.05' "${triad[@]}" 2
    alone_and_shimmed "$kind: auto, OpenACC copy, no host work" us '<=1.05' "${triad[@]}" 0
}

for kind in $KINDS; do
    export UMSHIM_MEMORY=$kind
    bench_pairs
    bench_launches
    bench_frames
    compare "$kind: fork with 1 GiB live; memcpy" ms '<=1.5' "$driver" fork 0 -- "$umrun" "$driver" fork 1
    bench_transfers
    bench_python
    bench_regions
    if [[ $kind == managed || $kind == migrating ]]; then
        bench_placement
        bench_solver
    fi
    if [[ $kind == managed ]]; then
        bench_prefetch
        bench_managed_guesses
        bench_managed_copies
        bench_default
    fi
done
