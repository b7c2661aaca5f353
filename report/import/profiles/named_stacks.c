#include "report/import/profiles/named_stacks.h"

#include "format/syscalls.h"

#include <ctype.h>
#include <inttypes.h>

#define TOTAL_LIMIT UINT64_C(1000000000000000)
enum { DEPTH_LIMIT = 1 << 18 };

void named_stacks_deinit(struct named_stacks *stacks)
{
    interner_deinit(&stacks->strings);
    interner_deinit(&stacks->frame_keys);
    interner_deinit(&stacks->thread_ids);
    ARRAY_DEINIT(&stacks->thread_names);
    ARRAY_DEINIT(&stacks->frames);
}

static struct error *send(const struct named_stacks *stacks, const struct record *record)
{
    return stacks->sink->accept(stacks->sink->context, record);
}

struct error *named_stacks_begin(struct named_stacks *stacks, struct header_record header)
{
    header.version = FORMAT_VERSION;
    TRY(send(stacks, &(struct record){RECORD_HEADER, .header = header}));
    /* Otherwise thread 0 would be taken for the first that is named, as in a classic file. */
    return send(stacks, &(struct record){RECORD_THREAD, .thread.time = header.time});
}

struct error *named_stacks_push(struct named_stacks *stacks, struct runtime_frame_record frame)
{
    if (stacks->frames.count == DEPTH_LIMIT)
        return error_create("a stack of more than %d frames", DEPTH_LIMIT);
    const uint64_t key[] = {(uintptr_t)intern_string(&stacks->strings, frame.language),
                            (uintptr_t)intern_string(&stacks->strings, frame.function),
                            (uintptr_t)intern_string(&stacks->strings, frame.file), frame.line,
                            frame.inlined};
    bool added;
    frame.id = intern(&stacks->frame_keys, key, sizeof key, &added);
    if (frame.id >= RUNTIME_FRAME_LIMIT)
        return error_create("more than %d different frames", RUNTIME_FRAME_LIMIT);
    ARRAY_PUSH(&stacks->frames, (struct stack_frame){frame.id, FRAME_RUNTIME});
    return added ? send(stacks, &(struct record){RECORD_RUNTIME_FRAME, .runtime_frame = frame})
                 : NULL;
}

static struct error *name_thread(struct named_stacks *stacks, const struct named_sample *sample)
{
    const pid_t key[] = {sample->pid, sample->tid};
    bool added;
    uint32_t id = intern(&stacks->thread_ids, key, sizeof key, &added);
    const char *name = intern_string(&stacks->strings, sample->thread_name);
    ARRAY_EXTEND_TO(&stacks->thread_names, (size_t)id + 1);
    if (!added && stacks->thread_names.items[id] == name)
        return NULL;
    stacks->thread_names.items[id] = name;
    const struct thread_record thread = {sample->time, sample->pid, sample->tid, 0, name};
    return send(stacks, &(struct record){RECORD_THREAD, .thread = thread});
}

struct error *named_stacks_sample(struct named_stacks *stacks, const struct named_sample *sample)
{
    struct sample_record record = {
        .time = sample->time,
        .tid = sample->tid,
        .state = sample->is_blocked ? 'S' : 'R',
        /* A record has a syscall's number, so any machine's table serves to carry its name. */
        .syscall = sample->syscall ? syscall_number(MACHINE_X86_64, sample->syscall) : NO_SYSCALL,
        .machine = MACHINE_X86_64,
        .stack = {stacks->frames.items, stacks->frames.count,
                  stacks->frames.count ? STACK_WHOLE : STACK_END_UNKNOWN},
    };
    stacks->frames.count = 0;
    if (sample->count > TOTAL_LIMIT - stacks->total)
        return error_create("the counts add up to more than %" PRIu64, TOTAL_LIMIT);
    stacks->total += sample->count;
    TRY(name_thread(stacks, sample));
    for (uint64_t left = sample->count, waiting = sample->waiting; left; left -= record.count) {
        record.count = left < UINT32_MAX ? (uint32_t)left : UINT32_MAX;
        record.waiting = waiting < record.count ? (uint32_t)waiting : record.count;
        waiting -= record.waiting;
        TRY(send(stacks, &(struct record){RECORD_SAMPLE, .sample = record}));
    }
    return NULL;
}

struct error *named_stacks_note(struct named_stacks *stacks, const char *topic, uint64_t count,
                                const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    va_end(arguments);
    return send(stacks, &(struct record){RECORD_NOTE,
                                         .note = {.topic = topic, .count = count, .text = text}});
}

/* Trims the line. A "#" that starts a name, as of a private method, has no space after it. */
static bool has_content(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return length && !(text[0] == '#' && (!text[1] || text[1] == ' ')) &&
           !line_is_shell_prompt(text);
}

char *head_next_line(const char **cursor)
{
    while (**cursor) {
        size_t length = strcspn(*cursor, "\r\n");
        CLEANUP_FREE char *text = mem_strndup(*cursor, length);
        *cursor += length + ((*cursor)[length] != '\0');
        if (has_content(text))
            return TAKE(text);
    }
    return NULL;
}

struct error *lines_next_content(struct lines *lines, struct line *line)
{
    do
        TRY(lines_next(lines, line));
    while (line->text && !has_content(line->text));
    return NULL;
}

struct error *lines_locate(const struct lines *lines, struct error *error)
{
    return error_context(error, "%s:%" PRIu64, lines_name(lines), lines_number(lines));
}
