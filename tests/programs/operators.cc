// Every form of new and delete. Built alone, with jemalloc, with tcmalloc, with its own operators
// (OWN_OPERATORS), and as a plugin for a C program.
#include "shim/api/umshim.h"

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
#include <vector>

namespace {

int failures = 0;
int own_calls = 0;
int handler_calls = 0;

void check(bool holds, const char *what, size_t size) {
    if (!holds) {
        std::fprintf(stderr, "failed for %zu bytes: %s\n", size, what);
        failures++;
    }
}

void *owned(void *pointer, size_t size, size_t alignment = 16) {
    check((umshim_kind(pointer) != UMSHIM_KIND_NONE) == (size >= 65536), "the right heap", size);
    check(reinterpret_cast<uintptr_t>(pointer) % alignment == 0, "the alignment", size);
    return pointer;
}

void check_every_form(size_t size) {
    operator delete(owned(operator new(size), size));
    operator delete[](owned(operator new[](size), size));
    operator delete(owned(operator new(size), size), size);
    operator delete[](owned(operator new[](size), size), size);
    operator delete(owned(operator new(size, std::nothrow), size), std::nothrow);
    operator delete[](owned(operator new[](size, std::nothrow), size), std::nothrow);
    for (size_t bytes = 32; bytes <= 8192; bytes *= 16) {
        auto align = static_cast<std::align_val_t>(bytes);
        operator delete(owned(operator new(size, align), size, bytes), align);
        operator delete[](owned(operator new[](size, align), size, bytes), align);
        operator delete(owned(operator new(size, align), size, bytes), size, align);
        operator delete[](owned(operator new[](size, align), size, bytes), size, align);
        operator delete(owned(operator new(size, align, std::nothrow), size, bytes), align,
                        std::nothrow);
        operator delete[](owned(operator new[](size, align, std::nothrow), size, bytes), align,
                          std::nothrow);
    }
}

void give_up() {
    handler_calls++;
    std::set_new_handler(nullptr);
}

void check_failure() {
    volatile size_t huge = size_t{1} << 60;
    bool thrown = false;
    std::set_new_handler(give_up);
    try {
        operator delete(operator new(huge));
    } catch (const std::bad_alloc &) {
        thrown = true;
    }
    check(thrown && handler_calls == 1, "the handler, then bad_alloc", huge);
    void *nothing = operator new[](huge, std::nothrow);
    check(nothing == nullptr, "null from nothrow", huge);
    operator delete[](nothing);
}

// Made before main and destroyed after it.
struct Global {
    std::vector<char> bytes = std::vector<char>(1 << 20, 'x');

    ~Global() {
        if (std::string(bytes.begin(), bytes.end()) != std::string(bytes.size(), 'x'))
            std::abort();
    }
} global;

} // namespace

#ifdef OWN_OPERATORS
// The other forms must come here, as the C++ library's do.
void *operator new(size_t size) {
    void *pointer = nullptr;
    while (!(pointer = std::malloc(size))) {
        if (!std::get_new_handler())
            throw std::bad_alloc();
        std::get_new_handler()();
    }
    own_calls++;
    return pointer;
}

void operator delete(void *pointer) noexcept {
    own_calls -= pointer != nullptr;
    std::free(pointer);
}
#endif

extern "C" int run() {
    int calls_before = own_calls;
    owned(global.bytes.data(), global.bytes.size());
    for (size_t size : {24, 57000, 65536, 40 << 20})
        check_every_form(size);
    check_failure();
    check(own_calls == calls_before, "as many own deletes as own news", 0);
    return failures;
}

int main() {
    return run();
}
