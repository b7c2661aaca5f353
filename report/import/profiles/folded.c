/* Folded stacks: "main;load;read 12". They say nothing of threads, states or time. */
#include "base/number.h"
#include "base/text.h"
#include "report/import/profiles/named_stacks.h"
#include "report/import/selection.h"

#include <ctype.h>

enum { LINES_TRIED = 8 };
static const char module[] = "[folded]", kernel_suffix[] = "_[k]";

/* Ends the text before its last word, if that looks like a number, and returns the word. */
static char *cut_count(char *text)
{
    char *word = text + strlen(text);
    while (word > text && !isblank((unsigned char)word[-1]))
        word--;
    if (word == text || !isdigit((unsigned char)word[*word == '-']) ||
        word[strspn(word, "0123456789.,-+eE")])
        return NULL;
    for (char *end = word; end > text && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    return word;
}

static bool recognize(const struct import_source *source)
{
    const char *cursor = source->head;
    for (int i = 0; i < LINES_TRIED; i++) {
        CLEANUP_FREE char *text = head_next_line(&cursor);
        if (!text || !cut_count(text))
            return !text && i > 0;
        if (strchr(text, ';'))
            return true;
    }
    return true;
}

/* One name may end in a number, but not the first few. */
static bool is_comparison(const char *head)
{
    int lines = 0;
    for (; lines < LINES_TRIED; lines++) {
        CLEANUP_FREE char *text = head_next_line(&head);
        if (!text)
            break;
        for (int counts = 0; counts < 2; counts++) {
            if (!cut_count(text))
                return false;
        }
    }
    return lines > 1;
}

/* py-spy writes "name (file.py:12)". */
static void split_place(char *name, struct runtime_frame_record *frame)
{
    char *colon = strrchr(name, ':'), *open = strrchr(name, '(');
    const char *cursor = colon ? colon + 1 : "";
    uint64_t line;
    if (!open || open < name + 2 || open[-1] != ' ' || !colon || colon < open ||
        !scan_unsigned(&cursor, &line) || line > UINT32_MAX || strcmp(cursor, ")") != 0)
        return;
    open[-1] = *colon = '\0';
    frame->file = open + 1;
    frame->line = (uint32_t)line;
}

static struct error *push_frame(struct named_stacks *stacks, char *name)
{
    struct runtime_frame_record frame = {.language = module,
                                         .function = *name ? name : "[unknown]"};
    if (text_ends_with(name, kernel_suffix) && strlen(name) > strlen(kernel_suffix)) {
        name[strlen(name) - strlen(kernel_suffix)] = '\0';
        frame.language = "[kernel]";
    }
    split_place(name, &frame);
    return named_stacks_push(stacks, frame);
}

static struct error *add_line(struct named_stacks *stacks, char *text)
{
    const char *word = cut_count(text), *cursor = word;
    if (!word)
        return error_create("no count at the end of this folded stack");
    struct named_sample sample = {0};
    if (!scan_unsigned(&cursor, &sample.count) || (*cursor && strcmp(cursor, ".0") != 0))
        return error_create("the count '%.40s' is not a whole number of samples", word);
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end-- > text;) {
        if (*end != ';')
            continue;
        *end = '\0';
        TRY(push_frame(stacks, end + 1));
    }
    if (*text || stacks->frames.count)
        TRY(push_frame(stacks, text));
    return named_stacks_sample(stacks, &sample);
}

static struct error *run(struct import_source *source, const struct record_sink *sink)
{
    if (!import_takes_trace(source))
        return NULL;
    struct lines *lines = source->lines;
    if (is_comparison(source->head))
        return error_create("%s: each stack has two counts, as in a comparison: give one profile, "
                            "and the other with --diff",
                            lines_name(lines));
    CLEANUP(named_stacks_deinit) struct named_stacks stacks = {.sink = sink};
    TRY(named_stacks_begin(&stacks, (struct header_record){.tool = "another tool, as folded stacks",
                                                           .event = "an unknown event",
                                                           .source = lines_name(lines),
                                                           .time_base = TIME_ORDER_ONLY}));
    for (;;) {
        struct line line;
        TRY(lines_next_content(lines, &line));
        if (!line.text || (line.cut && lines_stream_was_cut(lines)))
            break;
        TRY(lines_locate(lines, add_line(&stacks, line.text)));
    }
    return lines_stream_was_cut(lines)
               ? named_stacks_note(&stacks, "cut", 1, "%s: the compressed data stops short",
                                   lines_name(lines))
               : NULL;
}

const struct importer folded_importer = {"folded stacks", recognize, run, true};
