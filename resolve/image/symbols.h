/* The names in an image's symbol tables: .symtab, .dynsym, MiniDebugInfo, Go's and the PLT. */
#pragma once

#include "resolve/image/go_functions.h"

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_INDIRECT, /* STT_GNU_IFUNC: the address is that of the chooser */
    SYMBOL_PLT,      /* named "read@plt" */
    SYMBOL_OBJECT,
};

struct symbol {
    const char *name; /* mangled, with no @VERSION */
    const char *file; /* for a local symbol, the name of its source file; else NULL */
    uint64_t address, size;
    enum symbol_kind kind;
    unsigned char binding; /* STB_GLOBAL and so on */
    bool exported;         /* in .dynsym */
};

/* The best table that was found. */
enum symbol_source { SYMBOLS_NONE, SYMBOLS_DYNSYM, SYMBOLS_MINIDEBUG, SYMBOLS_GO, SYMBOLS_SYMTAB };

struct symbol_table;

/* One of the two may be NULL. They must outlive the table. */
struct symbol_table *symbol_table_create(struct image *image, struct image *debug_file);
void symbol_table_destroy(struct symbol_table *table);
DEFINE_DESTROY(symbol_table)

enum symbol_source symbol_table_source(const struct symbol_table *table);
/* Valid if the source is SYMBOLS_GO. */
const struct go_table *symbol_table_go(const struct symbol_table *table);

/* The symbol that covers the address, never a neighbour; NULL for none. Among aliases it is the one
 * that people know: read, not __GI___libc_read. */
const struct symbol *symbol_table_function_at(const struct symbol_table *table, uint64_t address);
const struct symbol *symbol_table_object_at(const struct symbol_table *table, uint64_t address);

/* By address, with every alias, the best known first. Functions include PLT entries. */
const struct symbol *symbol_table_functions(const struct symbol_table *table, size_t *count);
/* A function or an object by its mangled name, in linear time. NULL for none. */
const struct symbol *symbol_table_find(const struct symbol_table *table, const char *name);
