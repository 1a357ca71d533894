# shellcheck shell=bash disable=SC2154
# The rows of `make bench`. The baseline is the same program without the shim, unless a row says.
ROUNDS=${ROUNDS:-7}

for threads in 1 2; do
    alone_and_shimmed "small malloc and free, $threads thread(s)" ns '<=1.10' "$bench/heap" small "$threads"
    alone_and_shimmed "small new and delete, $threads thread(s)" ns '<=1.10' "$bench/new_delete" "$threads"
done

for setting in '1 0' '2 0' '2 1'; do
    read -r threads crossing <<<"$setting"
    label="warm large pair, $threads thread(s)$( ((crossing == 0)) || echo ', crossing')"
    mixed=("$bench/heap" mixed "$threads" 100000 "$crossing")
    alone_and_shimmed "$label" ns '<=0.5' "${mixed[@]}"
    compare "$label; against jemalloc" ns '<=0.5' env LD_PRELOAD=libjemalloc.so.2 "${mixed[@]}" -- "$umrun" "${mixed[@]}"
done
compare "crowded heap, 10 times the blocks; against 1,000" ns '<=1.5' \
    "$umrun" "$bench/heap" crowded 1000 16 -- "$umrun" "$bench/heap" crowded 10000 16
compare "crowded heap, 16 times the size; against 64 KiB up" ns '<=1.5' \
    "$umrun" "$bench/heap" crowded 1000 16 -- "$umrun" "$bench/heap" crowded 1000 20

for size in 64 1000; do
    ROUNDS=3 alone_and_shimmed "allocate, touch and free $size MiB" ms '<=0.1' "$bench/heap" touch "$size"
done
for size in 256 1024; do
    ROUNDS=3 whole_program "stepwise realloc to $size MiB" '<=1.5' '<=1.5' "$bench/heap" grow "$size"
done
whole_program "calloc of 8 GiB, barely touched" '<=1.5' '<=1.5' "$bench/heap" sparse
alone_and_shimmed "process start" us +200 "$bench/heap" start
whole_program "process start through umrun" - - true

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
seq 1500000 | rev >"$scratch/lines"
split -n 30 "$scratch/lines" "$scratch/part-"
everyday() {
    whole_program "$1" '<=1.03' '<=1.10' "${@:2}"
}
everyday "gcc, a C++ file" g++ -O2 -c -o /dev/null -I"$here/../.." "$here/../programs/operators.cc"
# shellcheck disable=SC2016 # The inner shell expands it.
everyday "git, add and repack" sh -c 'cd "$0" && rm -rf .git && git init -q && git add part-* &&
    git -c user.name=a -c user.email=a@example.org commit -qm a && git gc -q' "$scratch"
everyday sort sort "$scratch/lines"
everyday xz xz -6 -c "$scratch/part-aa" "$scratch/part-ab" "$scratch/part-ac" "$scratch/part-ad"
everyday "Fortran, array temporaries" "$bench/temporaries-f"
python=$(for python in python3 /usr/bin/python3; do "$python" -c 'import numpy, sys; print(sys.executable)' 2>/dev/null && break; done) &&
    everyday "Python with NumPy" "$python" "$here/arrays.py" numpy
:
