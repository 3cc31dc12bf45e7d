#include "watch/cuda/symbols.h"

#include <elf.h>
#include <pthread.h>

typedef struct {
    module_symbols symbols;
    address_list functions; /* the hashes of their names */
} module;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST(module *) modules;

static uint64_t hash_of(const char *name) {
    uint64_t hash = 0;
    for (; *name != 0; name++) {
        hash = (hash ^ hash >> 29 ^ (unsigned char)*name) * 0x9E3779B97F4A7C15ULL;
    }
    return hash;
}

typedef struct {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
} elf;

static bool lies_within(const elf *file, uint64_t offset, uint64_t bytes) {
    return offset <= file->size && bytes <= file->size - offset;
}

/* All zeros if there is no such section. */
static Elf64_Shdr section_at(const elf *file, size_t index) {
    Elf64_Shdr section = {0};
    uint64_t offset = file->header.e_shoff + index * sizeof section;
    if (lies_within(file, offset, sizeof section)) {
        memcpy(&section, file->bytes + offset, sizeof section);
    }
    return section;
}

static const char *name_at(const elf *file, const Elf64_Shdr *strings, uint64_t offset) {
    if (!lies_within(file, strings->sh_offset, strings->sh_size) || offset >= strings->sh_size) {
        return "";
    }
    const char *name = file->bytes + strings->sh_offset + offset;
    return memchr(name, 0, strings->sh_size - offset) != NULL ? name : "";
}

static bool starts_with(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* The compiler puts literals, tables and C++'s empty tag objects among the writable variables. */
static bool is_constant(const char *name, const Elf64_Sym *symbol) {
    return symbol->st_size == 0 || name[0] == '$' || starts_with(name, "__unnamed_") ||
           starts_with(name, "__cudart_") || starts_with(name, "_ZTV") ||
           (symbol->st_size == 1 && starts_with(name, "_ZN") && strstr(name, "_INTERNAL_") != NULL);
}

static void take_symbol(module *m, const elf *file, const Elf64_Sym *symbol, const char *name) {
    if (symbol->st_shndx == SHN_UNDEF) {
        m->symbols.prints |= strcmp(name, "vprintf") == 0;
        m->symbols.allocates |= strcmp(name, "malloc") == 0 || strcmp(name, "free") == 0;
    } else if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
        APPEND(m->functions, hash_of(name));
    } else if (ELF64_ST_TYPE(symbol->st_info) != STT_SECTION && !is_constant(name, symbol)) {
        Elf64_Shdr names = section_at(file, file->header.e_shstrndx);
        const char *home = name_at(file, &names, section_at(file, symbol->st_shndx).sh_name);
        if (starts_with(home, ".nv.global")) {
            APPEND(m->symbols.variables, interned(name));
        }
    }
}

static void take_table(module *m, const elf *file, const Elf64_Shdr *table) {
    Elf64_Shdr strings = section_at(file, table->sh_link);
    for (uint64_t at = 0; at + sizeof(Elf64_Sym) <= table->sh_size; at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        memcpy(&symbol, file->bytes + table->sh_offset + at, sizeof symbol);
        take_symbol(m, file, &symbol, name_at(file, &strings, symbol.st_name));
    }
}

void symbols_read(const char *image, size_t bytes) {
    elf file = {image, bytes};
    if (image == NULL || bytes < sizeof file.header || memcmp(image, ELFMAG, SELFMAG) != 0) {
        return;
    }
    memcpy(&file.header, image, sizeof file.header);
    module *m = zeroed(1, sizeof *m);
    size_t sections = file.header.e_shnum > 0 ? file.header.e_shnum : section_at(&file, 0).sh_size;
    for (size_t i = 0; i < least(sections, bytes); i++) {
        Elf64_Shdr section = section_at(&file, i);
        if (section.sh_type == SHT_SYMTAB &&
            lies_within(&file, section.sh_offset, section.sh_size)) {
            take_table(m, &file, &section);
        }
    }
    pthread_mutex_lock(&lock);
    APPEND(modules, m);
    pthread_mutex_unlock(&lock);
}

const module_symbols *symbols_with(const char *function, size_t index) {
    uint64_t hash = hash_of(function);
    const module_symbols *found = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < modules.count && found == NULL; i++) {
        const module *m = modules.items[i];
        size_t f = 0;
        while (f < m->functions.count && m->functions.items[f] != hash) {
            f++;
        }
        if (f < m->functions.count && index-- == 0) {
            found = &m->symbols;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}
