#include "sampler/engine/trace/function/pattern.h"

#include "base/array.h"
#include "base/text.h"
#include "resolve/image/demangle.h"

#include <fnmatch.h>

/* The colon of C++'s "::" or "[abi:cxx11]" does not end a module. */
static const char *find_module_end(const char *text)
{
    const char *colon = strchr(text, ':');
    bool is_abi_tag = colon && colon - text >= 4 && text_starts_with(colon - 4, "[abi:");
    return colon && colon > text && colon[1] != ':' && !is_abi_tag ? colon : NULL;
}

void function_pattern_init(struct function_pattern *pattern, const char *text)
{
    const char *colon = find_module_end(text);
    *pattern = (struct function_pattern){
        .text = text,
        .module = colon ? mem_strndup(text, (size_t)(colon - text)) : NULL,
        .name = colon ? colon + 1 : text,
    };
}

void function_pattern_deinit(struct function_pattern *pattern)
{
    free(pattern->module);
    free(pattern->obstacle);
}

static bool matches(const char *glob, const char *text)
{
    return text && (strcmp(glob, text) == 0 || fnmatch(glob, text, 0) == 0);
}

bool function_pattern_takes_module(const struct function_pattern *pattern, const char *path)
{
    const char *module = pattern->module;
    if (!module || (module[0] == '/' && matches(module, path)))
        return true;
    const char *name = text_base_name(path);
    module = text_base_name(module);
    if (matches(module, name))
        return true;
    if (!text_starts_with(name, module))
        return false;
    const char *rest = name + strlen(module);
    return rest[0] == '.' || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9');
}

bool function_pattern_takes_name(const struct function_pattern *pattern, const char *name)
{
    return matches(pattern->name, name);
}

bool function_pattern_takes(const struct function_pattern *pattern,
                            const struct function_names *names)
{
    return !names->is_cold &&
           (matches(pattern->name, names->symbol) || matches(pattern->name, names->base) ||
            matches(pattern->name, names->brief) || matches(pattern->name, names->full));
}

/* Go's names have dots of their own, so only the compilers' words count. */
static const char *find_suffix(const char *symbol, const char *word)
{
    for (const char *at = symbol; (at = strstr(at, word)); at++) {
        char after = at[strlen(word)];
        if (at > symbol && (after == '\0' || after == '.'))
            return at;
    }
    return NULL;
}

void function_names_init(struct function_names *names, const char *symbol)
{
    static const char *const suffixes[] = {".constprop",   ".isra",   ".part",   ".cold",
                                           ".lto_priv",    ".llvm",   ".clone",  ".localalias",
                                           ".specialized", ".__uniq", ".argprom"};
    size_t length = strlen(symbol);
    bool has_dot = strchr(symbol, '.') != NULL;
    for (size_t i = 0; has_dot && i < COUNT_OF(suffixes); i++) {
        const char *suffix = find_suffix(symbol, suffixes[i]);
        if (suffix && (size_t)(suffix - symbol) < length)
            length = (size_t)(suffix - symbol);
    }
    *names = (struct function_names){.symbol = symbol,
                                     .base = mem_strndup(symbol, length),
                                     .is_cold = find_suffix(symbol, ".cold") != NULL,
                                     .is_part = find_suffix(symbol, ".part") != NULL};
    names->brief = demangle_name(names->base, DEMANGLE_SHORT);
    names->full = names->brief ? demangle_name(names->base, DEMANGLE_FULL) : NULL;
}

void function_names_deinit(struct function_names *names)
{
    free(names->base);
    free(names->brief);
    free(names->full);
}

char *function_names_shown(const struct function_names *names)
{
    const char *suffix = names->is_part ? names->symbol + strlen(names->base) : "";
    if (names->full && names->is_part)
        return mem_format("%s [clone %s]", names->full, suffix);
    return mem_format("%s%s", names->full ? names->full : names->base, suffix);
}
