#include "shim/base/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const void *table_at(const Image *image, size_t offset, size_t bytes, size_t alignment) {
    bool inside = offset <= image->size && bytes <= image->size - offset;
    return inside && offset % alignment == 0 ? image->bytes + offset : NULL;
}

/* Opening anything but a regular file may block, or consume what it holds. */
static bool read_start(const char *path, char start[EI_NIDENT]) {
    struct stat status;
    int file =
        !stat(path, &status) && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool has_bytes = read(file, start, EI_NIDENT) > 0;
    close(file);
    return has_bytes;
}

int image_class(const char *path) {
    char start[EI_NIDENT] = {0};
    return read_start(path, start) && starts_with(start, ELFMAG) ? start[EI_CLASS] : ELFCLASSNONE;
}

bool image_is_program(const char *path) {
    char start[EI_NIDENT] = {0};
    return read_start(path, start) && (starts_with(start, ELFMAG) || starts_with(start, "#!"));
}

bool image_open(Image *image, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (!fstat(file, &status) && (size_t)status.st_size >= sizeof(Elf64_Ehdr))
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;

    const Elf64_Ehdr *header = bytes;
    *image = (Image){.bytes = bytes, .size = (size_t)status.st_size, .header = header};
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64) {
        image_close(image);
        return false;
    }
    image->sections = table_at(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), 8);
    image->section_count = image->sections ? header->e_shnum : 0;
    return true;
}

void image_close(Image *image) {
    munmap((void *)(uintptr_t)image->bytes, image->size);
}

bool image_has_interpreter(const Image *image) {
    size_t count = image->header->e_phnum;
    const Elf64_Phdr *segments =
        table_at(image, image->header->e_phoff, count * sizeof *segments, 8);
    for (size_t i = 0; segments && i < count; i++)
        if (segments[i].p_type == PT_INTERP)
            return true;
    return false;
}

static const char *string_at(const Image *image, size_t section, size_t offset) {
    if (section >= image->section_count)
        return "";
    size_t size = image->sections[section].sh_size;
    const char *strings = table_at(image, image->sections[section].sh_offset, size, 1);
    return strings && offset < size && !strings[size - 1] ? strings + offset : "";
}

const Elf64_Shdr *image_section(const Image *image, const char *name) {
    for (size_t i = 0; i < image->section_count; i++)
        if (!strcmp(string_at(image, image->header->e_shstrndx, image->sections[i].sh_name), name))
            return &image->sections[i];
    return NULL;
}

typedef struct {
    const void *entries;
    size_t count;
    size_t strings; /* the section that holds the entries' names */
} Table;

static Table table_named(const Image *image, const char *name, size_t entry_size) {
    const Elf64_Shdr *section = image_section(image, name);
    const void *entries =
        section ? table_at(image, section->sh_offset, section->sh_size, size_min(entry_size, 8))
                : NULL;
    return entries ? (Table){entries, section->sh_size / entry_size, section->sh_link} : (Table){0};
}

bool image_mentions(const Image *image, const char *text) {
    Table data = table_named(image, ".rodata", 1);
    return data.count && memmem(data.entries, data.count, text, strlen(text));
}

const char *image_imports(const Image *image, const char *const *names) {
    Table table = table_named(image, ".dynsym", sizeof(Elf64_Sym));
    const Elf64_Sym *symbols = table.entries;
    for (size_t i = 0; i < table.count; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF)
            continue;
        const char *imported = string_at(image, table.strings, symbols[i].st_name);
        for (const char *const *name = names; *name; name++)
            if (!strcmp(imported, *name))
                return *name;
    }
    return NULL;
}

const char *image_needed(const Image *image, size_t index) {
    Table table = table_named(image, ".dynamic", sizeof(Elf64_Dyn));
    const Elf64_Dyn *entries = table.entries;
    for (size_t i = 0; i < table.count; i++)
        if (entries[i].d_tag == DT_NEEDED && index-- == 0)
            return string_at(image, table.strings, entries[i].d_un.d_val);
    return NULL;
}

size_t image_large_objects(const Image *image, size_t bytes, uintptr_t *starts, size_t room) {
    Table table = table_named(image, ".symtab", sizeof(Elf64_Sym));
    const Elf64_Sym *symbols = table.entries;
    size_t count = 0;
    for (size_t i = 0; i < table.count && count < room; i++)
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT && symbols[i].st_size >= bytes)
            starts[count++] = symbols[i].st_value;
    return count;
}

static const char *function_in(const Image *image, const char *table_name, uintptr_t address) {
    Table table = table_named(image, table_name, sizeof(Elf64_Sym));
    const Elf64_Sym *symbols = table.entries;
    for (size_t i = 0; i < table.count; i++)
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            address - symbols[i].st_value < symbols[i].st_size)
            return string_at(image, table.strings, symbols[i].st_name);
    return NULL;
}

const char *image_function_at(const Image *image, uintptr_t address) {
    const char *name = function_in(image, ".symtab", address);
    return name ? name : function_in(image, ".dynsym", address);
}
