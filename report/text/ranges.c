#include "report/text/ranges.h"

#include "report/text/values.h"

#include <ctype.h>

enum { MOST_DIGITS = 18 };

void number_ranges_add(number_ranges *ranges, uint32_t number)
{
    struct number_range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (last && number - last->last <= 1)
        last->last = number;
    else
        ARRAY_PUSH(ranges, (struct number_range){number, number});
}

uint64_t number_ranges_count(const number_ranges *ranges)
{
    uint64_t count = 0;
    ARRAY_FOR_EACH(range, ranges)
        count += (uint64_t)range->last - range->first + 1;
    return count;
}

static void append_rest(struct buffer *out, uint64_t count)
{
    if (count)
        buffer_printf(out, " and %s more", format_count(count).text);
}

void append_number_ranges(struct buffer *out, const number_ranges *ranges, size_t limit)
{
    size_t shown = ranges->count < limit ? ranges->count : limit;
    for (size_t i = 0; i < shown; i++) {
        buffer_printf(out, "%s%u", i ? "," : "", ranges->items[i].first);
        if (ranges->items[i].last != ranges->items[i].first)
            buffer_printf(out, "-%u", ranges->items[i].last);
    }
    if (shown < ranges->count)
        append_rest(out, number_ranges_count(
                             &(number_ranges){ranges->items + shown, ranges->count - shown, 0}));
}

/* A name around its number. */
struct split_name {
    const char *text, *suffix;
    int stem, digits; /* their lengths */
    uint64_t number;
};

/* The number is the last before the domain, or in an address the last of all. */
static struct split_name split(const char *name)
{
    size_t end = isdigit((unsigned char)*name) ? strlen(name) : strcspn(name, ".");
    while (end && !isdigit((unsigned char)name[end - 1]))
        end--;
    size_t start = end;
    while (start && end - start < MOST_DIGITS && isdigit((unsigned char)name[start - 1]))
        start--;
    struct split_name parts = {name, name + end, (int)start, (int)(end - start), 0};
    for (size_t i = start; i < end; i++)
        parts.number = parts.number * 10 + (uint64_t)(name[i] - '0');
    return parts;
}

static int compare_patterns(const struct split_name *left, const struct split_name *right)
{
    int order = strncmp(left->text, right->text,
                        (size_t)(left->stem < right->stem ? left->stem : right->stem));
    order = order ? order : COMPARE(left->stem, right->stem);
    order = order ? order : strcmp(left->suffix, right->suffix);
    return order ? order : COMPARE(left->digits > 0, right->digits > 0);
}

static int compare_names(const void *left_pointer, const void *right_pointer)
{
    const struct split_name *left = left_pointer, *right = right_pointer;
    int order = compare_patterns(left, right);
    order = order ? order : COMPARE(left->digits, right->digits);
    return order ? order : COMPARE(left->number, right->number);
}

/* A range has the width of its first number, and grows past it only without zeros in front. */
static bool follows(const struct split_name *before, const struct split_name *name)
{
    return compare_patterns(before, name) == 0 && name->number == before->number + 1 &&
           (name->digits == before->digits || name->text[name->stem] != '0');
}

void append_name_ranges(struct buffer *out, const name_list *names, size_t limit)
{
    CLEANUP_FREE struct split_name *all = mem_zalloc(names->count + 1, sizeof *all);
    for (size_t i = 0; i < names->count; i++)
        all[i] = split(names->items[i]);
    qsort(all, names->count, sizeof *all, compare_names);
    size_t count = 0, at = 0;
    for (size_t i = 0; i < names->count; i++) {
        if (!count || compare_names(&all[count - 1], &all[i]) != 0)
            all[count++] = all[i];
    }
    while (at < count && limit) {
        const struct split_name *first = &all[at];
        bool several = at + 1 < count && compare_patterns(first, first + 1) == 0;
        buffer_printf(out, "%s%.*s%s", at ? "," : "", first->stem, first->text, several ? "[" : "");
        for (; at < count && limit && compare_patterns(first, &all[at]) == 0; at++, limit--) {
            const struct split_name *start = &all[at];
            buffer_printf(out, "%s%.*s", start == first ? "" : ",", start->digits,
                          start->text + start->stem);
            while (at + 1 < count && follows(&all[at], &all[at + 1]))
                at++;
            if (start != &all[at])
                buffer_printf(out, "-%.*s", all[at].digits, all[at].text + all[at].stem);
        }
        buffer_printf(out, "%s%s", several ? "]" : "", first->suffix);
    }
    append_rest(out, count - at);
}
