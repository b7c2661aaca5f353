#include "sampler/record/kernel_names.h"

#include "base/file.h"
#include "base/number.h"

#include <fcntl.h>

/* Code that was loaded later must not take the name of a distant symbol below it. */
enum { FUNCTION_SIZE_LIMIT = 128 << 10, KALLSYMS_SIZE_LIMIT = 256 << 20 };

void kernel_names_deinit(struct kernel_names *names)
{
    ARRAY_DEINIT(&names->symbols);
    arena_deinit(&names->storage);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;
    if (a->address != b->address || !a->name || !b->name)
        return a->address != b->address ? COMPARE(a->address, b->address) : !b->name - !a->name;
    /* The last at an address is used: prefer a name with fewer underscores in front. */
    return COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
}

void kernel_names_parse(struct kernel_names *names, const char *kallsyms)
{
    names->loaded = true;
    for (const char *at = kallsyms; *at; at += strspn(at, "\n")) {
        uint64_t address;
        /* Without the right to see them, all addresses are 0. */
        if (scan_hex(&at, &address) && address && at[0] == ' ' && at[1] > ' ' && at[2] == ' ') {
            bool is_code = strchr("tTwW", at[1]) != NULL;
            const char *name =
                is_code ? arena_copy(&names->storage, at + 3, strcspn(at + 3, " \t\n")) : NULL;
            ARRAY_PUSH(&names->symbols, (struct kernel_symbol){.address = address, .name = name});
        }
        at = strchrnul(at, '\n');
    }
    ARRAY_SORT(&names->symbols, compare_symbols);
}

static void announce(struct kernel_names *names, uint64_t address, struct record_sink sink)
{
    size_t above = 0;
    for (size_t end = names->symbols.count; above < end;) {
        size_t middle = above + (end - above) / 2;
        if (names->symbols.items[middle].address <= address)
            above = middle + 1;
        else
            end = middle;
    }
    if (!above || above == names->symbols.count)
        return;
    struct kernel_symbol *symbol = &names->symbols.items[above - 1];
    uint64_t size = symbol[1].address - symbol->address;
    if (symbol->sent || !symbol->name || size > FUNCTION_SIZE_LIMIT)
        return;
    symbol->sent = true;
    struct record record = {
        .kind = RECORD_CODE_NAME,
        .code_name = {.start = symbol->address, .size = size, .name = symbol->name}};
    error_destroy(sink.accept(sink.context, &record));
}

void kernel_names_announce(struct kernel_names *names, const uint64_t *frames, size_t count,
                           struct record_sink sink)
{
    if (count && !names->loaded) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        bool readable = file_read_at(AT_FDCWD, "/proc/kallsyms", KALLSYMS_SIZE_LIMIT, &text);
        kernel_names_parse(names, readable ? buffer_string(&text) : "");
    }
    /* A return address can lie just past its function. */
    for (size_t i = 0; i < count; i++)
        announce(names, frames[i] - (i > 0), sink);
}

void kernel_names_forget_sent(struct kernel_names *names)
{
    ARRAY_FOR_EACH(symbol, &names->symbols)
        symbol->sent = false;
}
