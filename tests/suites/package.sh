# shellcheck shell=bash
# What the library exports and needs, the manual, and installed copies.

test_it_exports_only_hooks_and_the_interface() {
    nm -D --defined-only "$BUILD/libumshim.so" | awk '{ print $3 }' | sort >exported
    {
        sed -n 's/^NEXT(\(.*\))$/\1/p' "$SOURCE/shim/base/next.def"
        sed -n 's/^UMSHIM_FUNCTION([^,]*, \([a-z_]*\),.*/\1/p' "$SOURCE/shim/api/umshim.h"
        printf '%s\n' __asan_default_options freopen64 mmap64 reallocarray free_sized free_aligned_sized
    } | sort >expected
    grep -Ev '^(cu[A-Z]|_Z[nd][wal]|acc_|omp_|GOACC_|GOMP_|__tgt_)' exported | diff expected -
    same "$(grep -c '^_Z' exported)" 20
}

test_it_needs_only_glibc_2_34() {
    for file in libumshim.so umshim-launcher; do
        same "$(objdump -p "$BUILD/$file" | awk '$1 == "NEEDED" { print $2 }')" libc.so.6
        same "$(objdump -T "$BUILD/$file" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)" GLIBC_2.34
    done
}

test_the_manual_follows_the_lists() {
    local name default flag
    "$UMRUN" --help >help
    sed 's/\\-/-/g' "$SOURCE/man/umrun.1" >umrun.1
    tr -d '\n' <"$SOURCE/shim/base/options.def" | grep -Po 'OPTION\(\K\w+, \w+, "[^"]*", "[^"]*"' |
        sed -E 's/^(\w+),.*"(.*)"$/\1 \2/' >settings
    while read -r name default; do
        flag=--$(tr 'A-Z_' 'a-z-' <<<"$name")
        holds "^\.BR UMSHIM_$name \" (${default:-unset})\"$" "$SOURCE/man/umshim.7"
        holds "^  $flag\b" help
        holds "$flag\b" umrun.1
    done <settings
    same "$(grep -c '^\.BR UMSHIM_[A-Z_]* " (' "$SOURCE/man/umshim.7")" "$(wc -l <settings)"
    grep -oh 'UMSHIM_[A-Z_]*[A-Z]' "$SOURCE/README" "$SOURCE"/man/* | sort -u | while read -r name; do
        grep -q "^${name#UMSHIM_} " settings || holds "\b$name" "$SOURCE/shim/api/umshim.h"
    done
    cat "$SOURCE"/shim/observe/{counters,fallbacks}.def | grep -Po '^[A-Z]+\(\w+, "\K\w+' | while read -r name; do
        grep -qw -- "$name" "$SOURCE"/man/{umshim.3,umrun.1} || fail "$name is not in the manual"
    done
}

# Usage: installed_copy_works PREFIX
installed_copy_works() {
    exits 0 "$1/bin/umrun" --stats=report.json "$PROGRAMS/demo"
    is_empty err
    served report.json "$KIND"
    exits 0 "$1/bin/umrun" --doctor
    holds 'Jason Evans' "$1/share/doc/umshim/copyright.jemalloc"
}

build_in() {
    MAKEFLAGS='' make -s -C "$1" -j2 MANAGED="$([[ $KIND == managed ]] && echo 1 || echo 0)" LTO= CFLAGS=-O1 "${@:2}"
}

needs_history() {
    git -C "$SOURCE" rev-parse HEAD >/dev/null 2>&1 || skip "needs a git checkout"
}

test_installed_from_a_git_url_and_moved() {
    needs_history
    git clone -q "file://$SOURCE" 'check out'
    build_in 'check out' install DESTDIR="$PWD/stage area" PREFIX=/opt/umshim
    cp -a 'stage area/opt/umshim' moved
    build_in 'check out' uninstall DESTDIR="$PWD/stage area" PREFIX=/opt/umshim
    same "$(find 'stage area' -type f)" ''
    rm -rf 'check out'
    installed_copy_works "$PWD/moved"

    printf '#include <umshim.h>\nint main(void) { return umshim_active() ? 0 : 3; }\n' >uses.c
    read -ra flags < <(PKG_CONFIG_PATH=moved/lib/pkgconfig pkg-config --cflags --libs umshim)
    cc -std=c99 -pedantic -Wall -Werror -o uses uses.c "${flags[@]}"
    exits 3 ./uses
    exits 0 env LD_PRELOAD="$(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --variable=preload umshim)" ./uses

    needs tclsh
    printf '%s\n' 'proc module-whatis {text} {}' 'proc prepend-path {name value} { puts [list {*}[info level 0]] }' \
        "set ModulesCurrentModulefile [glob $PWD/moved/share/modulefiles/umshim/*]" "source \$ModulesCurrentModulefile" | tclsh >paths
    holds "PATH $PWD/moved/bin$" paths
}

test_installed_from_the_tarball_and_its_deb() {
    needs_history
    build_in "$SOURCE" dist BUILD="$PWD"
    tar xf umshim-*.tar.gz
    rm umshim-*.tar.gz
    mv umshim-* unpacked
    build_in unpacked install PREFIX="$PWD/prefix"
    needs dpkg-deb
    build_in unpacked deb >/dev/null
    mv unpacked/build/*.deb package.deb
    rm -rf unpacked
    installed_copy_works "$PWD/prefix"
    mkdir -p root/var/lib/dpkg
    dpkg --root=root --log=/dev/null --force-depends --force-not-root --install package.deb >/dev/null 2>&1
    installed_copy_works "$PWD/root/usr"
}

test_a_build_without_managed_memory() {
    KIND=registered build_in "$SOURCE" BUILD="$PWD/plain"
    env -u MANAGED MAKEFLAGS='' make -s -C "$SOURCE" LTO= CFLAGS=-O1 BUILD="$PWD/plain" install PREFIX="$PWD/installed"
    exits 2 build_in "$SOURCE" BUILD="$PWD/plain" MANAGED=no
    holds 'must be 0 or 1' err
    if grep -rl cuMemAllocManaged plain installed/lib; then fail "it names the call"; fi
    unset UMSHIM_MEMORY
    exits 0 plain/umrun --stats=report.json "$PROGRAMS/demo"
    served report.json "$([[ $KINDS == *migrating* ]] && echo migrating || echo registered)"
    exits 2 plain/umrun --memory managed true
    one_line_matching 'MANAGED=0' err
}

# Usage: completes WORD...; prints the completions of the last.
completes() {
    COMP_WORDS=("$UMRUN" "$@") COMP_CWORD=$# COMPREPLY=()
    _umrun || true
    echo "${COMPREPLY[*]}"
}

test_completion() {
    # shellcheck source=scripts/completion.bash
    . "$SOURCE/scripts/completion.bash"
    same "$(completes --stats --re)" '--reserve --retain --reach'
    same "$(completes --limit 1G --memory p)" pinned
    same "$(completes --prefetch =)" 'first always never'
    same "$(completes --stats = j)" json
    [[ $(completes --threshold 0 sha256su) == sha256sum* ]] || fail "no command was offered"
    same "$(completes --trace '')" ''
    same "$(completes --driver-priority nice : 5 --mem)" --memory
    same "$(completes program --re)" ''
}
