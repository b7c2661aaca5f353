#include "report/common/host_list.h"

#include "base/buffer.h"
#include "base/number.h"
#include "format/lines.h"

#include <inttypes.h>

enum { LONGEST_NAME = 255, MOST_DIGITS = 18 };

struct expansion {
    struct interner *hosts;
    struct buffer name;
    size_t made;
};

/* Adds the name so far with each ending that the pattern gives, up to a comma outside brackets. */
static struct error *expand(struct expansion *expansion, const char *pattern, const char **end)
{
    struct buffer *name = &expansion->name;
    size_t plain = strcspn(pattern, "[], ");
    buffer_append(name, pattern, plain);
    *end = pattern += plain;
    if (name->length > LONGEST_NAME)
        return error_usage("a name is longer than %d bytes", LONGEST_NAME);
    if (*pattern == ']')
        return error_usage("a ] has no [");
    if (*pattern != '[') {
        if (name->length)
            intern(expansion->hosts, name->data, name->length, NULL);
        return ++expansion->made > HOST_LIST_LIMIT
                   ? error_usage("more than %d hosts", HOST_LIST_LIMIT)
                   : NULL;
    }
    const char *closing = strchr(pattern, ']');
    for (size_t stem = name->length; pattern != closing;) {
        const char *start = ++pattern;
        uint64_t first = 0, last;
        bool is_good = closing && scan_unsigned(&pattern, &first);
        int width = (int)(pattern - start);
        last = first;
        if (is_good && *pattern == '-') {
            pattern++;
            is_good = scan_unsigned(&pattern, &last);
        }
        if (!is_good || width > MOST_DIGITS || last < first ||
            (*pattern != ',' && pattern != closing))
            return error_usage("'[%.20s' is not a range such as [01-16,20]", start);
        for (uint64_t number = first; number <= last; number++) {
            name->length = stem;
            buffer_printf(name, "%0*" PRIu64, width, number);
            TRY(expand(expansion, closing + 1, end));
        }
    }
    return NULL;
}

static struct error *expand_list(struct expansion *expansion, const char *list)
{
    for (; *list; list += *list != '\0') {
        expansion->name.length = 0;
        TRY(expand(expansion, list, &list));
    }
    return NULL;
}

static struct error *read_host_file(struct expansion *expansion, const char *path)
{
    DESTROY(lines) struct lines *lines = NULL;
    TRY(lines_open(path, &lines));
    for (;;) {
        struct line line;
        TRY(lines_next(lines, &line));
        if (!line.text)
            return NULL;
        char *word = line.text + strspn(line.text, " \t");
        word[strcspn(word, " \t#:")] = '\0';
        TRY(error_context(expand_list(expansion, word), "%s:%" PRIu64, lines_name(lines),
                          lines_number(lines)));
    }
}

struct error *host_list_parse(const char *list, struct interner *hosts)
{
    struct expansion expansion = {.hosts = hosts};
    struct error *error =
        *list == '@' ? read_host_file(&expansion, list + 1) : expand_list(&expansion, list);
    buffer_deinit(&expansion.name);
    return error || hosts->entries.count ? error : error_usage("no host is named");
}
