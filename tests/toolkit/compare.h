/* C++, for the checks that tests/suites/toolkit.sh writes. abi.h's names begin with our_ there. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <type_traits>

/* Stands for uintptr_t, which is otherwise the same type as size_t and CUdeviceptr. */
enum Word : uintptr_t {};

template <class T> constexpr bool is_word = std::is_scalar_v<T> && !std::is_floating_point_v<T>;

template <class... Ours, class... Theirs>
constexpr bool passed_alike(our_CUresult (*)(Ours...), CUresult (*)(Theirs...)) {
    /* Words that are only passed on may be wider, and more, than the driver reads. */
    if constexpr (sizeof...(Ours) && (std::is_same_v<Ours, Word> && ...))
        return sizeof...(Ours) >= sizeof...(Theirs) && (is_word<Theirs> && ...);
    else if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return ((sizeof(Ours) == sizeof(Theirs) && is_word<Ours> == is_word<Theirs>)&&...);
    return false;
}

#define EXPECT(holds, complaint) std::cout << ((holds) ? "" : complaint "\n")
#define CONSTANT(ours, theirs) EXPECT((intptr_t)(ours) == (intptr_t)(theirs), #theirs ": value")
#define FUNCTION(name, parameters)                                                                 \
    EXPECT(passed_alike((our_CUresult(*) parameters)0, (decltype(&name))0), #name ": parameters")

/* Each member that is compared is cleared, so that one left out of the list shows. */
#define STRUCT(name, counterpart, members)                                                         \
    {                                                                                              \
        our_##name ours, cleared;                                                                  \
        counterpart theirs;                                                                        \
        memset(&cleared, 0, sizeof cleared);                                                       \
        memset(&ours, 0xff, sizeof ours);                                                          \
        __builtin_clear_padding(&ours);                                                            \
        members;                                                                                   \
        EXPECT(sizeof ours == sizeof theirs, #name ": size");                                      \
        EXPECT(!memcmp(&ours, &cleared, sizeof ours), #name ": a member is not listed");           \
    }
#define MEMBER(name, our, their)                                                                   \
    EXPECT(offsetof(decltype(ours), our) == offsetof(decltype(theirs), their) &&                   \
               sizeof ours.our == sizeof theirs.their,                                             \
           #name "." #our ": offset or width");                                                    \
    memset(&ours.our, 0, sizeof ours.our);
