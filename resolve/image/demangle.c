#include "resolve/image/demangle.h"

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* A name of a few hundred bytes can refer back to itself until it fills any memory. */
enum { DEMANGLED_SIZE_LIMIT = 64 * 1024 };

struct demangling {
    struct buffer text;
    jmp_buf too_long;
};

static void collect(const char *part, size_t length, void *context)
{
    struct demangling *demangling = context;
    if (demangling->text.length + length > DEMANGLED_SIZE_LIMIT)
        longjmp(demangling->too_long, 1);
    buffer_append(&demangling->text, part, length);
}

/* Legacy Rust names are also valid C++ names, so Rust goes first. */
static bool run_demanglers(const char *name, int options, struct demangling *demangling)
{
    if (setjmp(demangling->too_long))
        return false;
    if (rust_demangle_callback(name, options, collect, demangling))
        return true;
    demangling->text.length = 0;
    return cplus_demangle_v3_callback(name, options, collect, demangling);
}

static void drop_abi_tags(char *name)
{
    for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']')); name = tag)
        memmove(tag, end + 1, strlen(end + 1) + 1);
}

char *demangle_name(const char *name, enum demangle_style style)
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R' && !text_starts_with(name, "_GLOBAL_")))
        return NULL;
    const char *suffix = strchrnul(name, '@');
    CLEANUP_FREE char *bare = mem_strndup(name, (size_t)(suffix - name));
    struct demangling demangling = {0};
    if (!run_demanglers(bare, style == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_ANSI : DMGL_ANSI,
                        &demangling)) {
        buffer_deinit(&demangling.text);
        return NULL;
    }
    buffer_append_string(&demangling.text, suffix);
    char *text = buffer_take(&demangling.text);
    if (style == DEMANGLE_SHORT)
        drop_abi_tags(text);
    return text;
}
