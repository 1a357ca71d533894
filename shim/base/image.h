/* A 64-bit ELF file on disk. Any contents are safe to open: every offset is checked. */
#pragma once

#include "shim/base/common.h"

#include <elf.h>

typedef struct {
    const char *bytes;
    size_t size;
    const Elf64_Ehdr *header;
    const Elf64_Shdr *sections;
    size_t section_count;
} Image;

bool image_open(Image *image, const char *path);
void image_close(Image *image);

/* The file's class, ELFCLASS32 or ELFCLASS64, or ELFCLASSNONE if it is not ELF. */
int image_class(const char *path);

/* Whether it is a regular file that holds an ELF image or a script. */
bool image_is_program(const char *path);

bool image_has_interpreter(const Image *image);
const Elf64_Shdr *image_section(const Image *image, const char *name);

/* Whether the read-only data holds `text`. */
bool image_mentions(const Image *image, const char *text);

/* The first of `names` (null-terminated) that the file imports, or null. */
const char *image_imports(const Image *image, const char *const *names);

/* The libraries that the file links directly, by index; null past the last. */
const char *image_needed(const Image *image, size_t index);

/* Fills `starts` with the link-time addresses of variables of at least `bytes`. Returns how many.
 */
size_t image_large_objects(const Image *image, size_t bytes, uintptr_t *starts, size_t room);

/* The name of the function at a link-time address, or null. */
const char *image_function_at(const Image *image, uintptr_t address);
