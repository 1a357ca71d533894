# shellcheck shell=bash
# Calls reach the library that they would reach without the shim.

# Usage: library NAME [FLAG]... <SOURCE
library() {
    cc -shared -fPIC -O2 -xc - -o "$1" -L. -Wl,-rpath,"$PWD" "${@:2}"
}

# Usage: agrees OUTPUT COMMAND...
agrees() {
    same "$("${@:2}" | xargs)" "$1"
    for memory in "$KIND" off; do
        exits 0 "$UMRUN" --memory "$memory" "${@:2}"
        same "$(xargs <out)" "$1"
    done
}

make_runtimes() {
    for n in 1 2; do
        library "libruntime$n.so" <<<"static int calls; int acc_is_present(void) { return $n + 10 * calls++; }"
        library "plugin$n.so" "-lruntime$n" <<<'int acc_is_present(void); int ask(void) { volatile int answer = acc_is_present(); return answer; }'
    done
}

test_each_plugin_calls_its_own_runtime() {
    make_runtimes
    agrees '1 2 11' "$PROGRAMS/plugin_host" ask ./plugin1.so ./plugin2.so ./plugin1.so
}

test_a_runtime_may_be_unloaded_and_loaded_again() {
    make_runtimes
    agrees '1 2 1' "$PROGRAMS/plugin_host" reload ./plugin1.so ./plugin2.so ./plugin1.so
}

test_a_runtime_is_found_after_a_tail_call() {
    make_runtimes
    library plugin.so -lruntime2 <<<'int acc_is_present(void); int ask(void) { return acc_is_present(); }'
    agrees 2 "$PROGRAMS/plugin_host" ask ./plugin.so
}

test_a_plugins_own_operators_are_used() {
    c++ -shared -fPIC -O2 -fno-allocation-dce -Wno-sized-deallocation -xc++ - -o plugin.so <<'END'
#include <new>
static char pool[64];
static volatile int calls;
void *operator new(std::size_t) { calls = calls + 10; return pool; }
void operator delete(void *) noexcept { calls = calls + 1; }
void operator delete(void *, std::size_t) noexcept { calls = calls + 1; }
extern "C" int ask() {
    void *volatile made = new char;
    delete static_cast<char *>(made);
    return calls;
}
END
    agrees 11 "$PROGRAMS/plugin_host" ask ./plugin.so
}

test_free_may_be_looked_up_on_glibcs_own_handle() {
    library plugin.so <<<'void *calloc(unsigned long, unsigned long); void *make(void) { return calloc(1, 1 << 20); }'
    cat >script.py <<'END'
from ctypes import CDLL, c_void_p
plugin, libc = CDLL("./plugin.so"), CDLL("libc.so.6")
plugin.make.restype = libc.realloc.restype = c_void_p
print(libc.malloc_usable_size(c_void_p(plugin.make())) >= 1 << 20)
libc.free(c_void_p(libc.realloc(c_void_p(plugin.make()), 1 << 21)))
plugin.free(c_void_p(plugin.make()))
END
    agrees True python3 script.py
    exits 0 "$UMRUN" python3 -c 'from ctypes import *
plugin = CDLL("./plugin.so")
plugin.make.restype = c_void_p
print(CDLL(None).umshim_kind(c_void_p(plugin.make())))'
    same "$(cat out)" 1 # UMSHIM_KIND_UNREGISTERED, so those blocks were the shim's
}

# Usage: links_library NAME <SOURCE; the program calls its run(), and the report is in report.json.
links_library() {
    library "lib$1.so"
    cc -xc - -o program -L. -L"$LD_LIBRARY_PATH" -Wl,-rpath,"$PWD",--no-as-needed "-l$1" -l:libcuda.so.1 \
        <<<'void *run(void); int main(void) { return !run(); }'
    exits 0 "$UMRUN" --stats=report.json ./program
}

test_libraries_are_not_mistaken_by_the_start_of_their_names() {
    local allocate='void *malloc(unsigned long); void *run(void) { void *volatile made = malloc(1 << 20); return made; }'
    links_library cuda_solver <<<"$allocate"
    served report.json "$KIND"
    links_library custom <<<"$allocate int fork(void); int spawn(void) { return fork(); }"
    same "$(json report.json "d['cuda']['start'], d['cuda']['reason']")" "('never', 'libcustom.so calls fork')"
}

standin_every_driver_hook_works() {
    exits 0 "$UMRUN" --stats=report.json "$PROGRAMS/every_hook"
    served report.json "$KIND"
    nm -D --defined-only "$BUILD/libumshim.so" | awk '$3 ~ /^cu/ { print $3 }' | sort | diff - <(sort -u out)
}
