#include "resolve/image/demangle.h"

#include "base/array.h"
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

/* The length of a part that starts with `opening` and ends at the bracket that matches; else 0. */
static size_t bracketed_length(const char *text, const char *opening, char closing)
{
    if (!text_starts_with(text, opening))
        return 0;
    size_t length = strlen(opening);
    for (int depth = 1; depth; length++) {
        if (!text[length])
            return 0;
        depth += (text[length] == '<') - (text[length] == closing);
    }
    return length;
}

/* The length of what nobody writes in source, if the text starts with such a part; else 0. */
static size_t droppable_length(const char *text)
{
    static const char *const defaults[] = {", std::allocator<", ", std::char_traits<",
                                           ", std::default_delete<"};
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        size_t length = bracketed_length(text, defaults[i], '>');
        if (length)
            return length + text_starts_with(text + length, " >");
    }
    return bracketed_length(text, "[abi:", ']');
}

static void replace_by_shorter(char *name, const char *old, const char *new)
{
    char *to = strstr(name, old);
    for (const char *from = to; from && *from;) {
        if (text_starts_with(from, old)) {
            from += strlen(old);
            to = mempcpy(to, new, strlen(new));
        } else {
            *to++ = *from++;
        }
    }
    if (to)
        *to = '\0';
}

void demangle_simplify(char *name)
{
    replace_by_shorter(name, "std::__cxx11::", "std::");
    replace_by_shorter(name, "std::__1::", "std::");
    char *to = name;
    for (const char *from = name; *from;) {
        size_t dropped = *from == ',' || *from == '[' ? droppable_length(from) : 0;
        from += dropped;
        if (!dropped)
            *to++ = *from++;
    }
    *to = '\0';
    replace_by_shorter(name, "std::basic_string<char> >", "std::string>");
    replace_by_shorter(name, "std::basic_string<char>", "std::string");
}

bool demangle_is_mangled(const char *name)
{
    return text_starts_with(name, "_Z") || text_starts_with(name, "_R");
}

char *demangle_name(const char *name, enum demangle_style style)
{
    if (!demangle_is_mangled(name) && !text_starts_with(name, "_GLOBAL_"))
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
        demangle_simplify(text);
    return text;
}
