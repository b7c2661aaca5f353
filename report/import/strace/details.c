#include "report/import/strace/details.h"

#include "base/number.h"
#include "base/text.h"

#include <limits.h>
#include <sched.h>

enum { COMMAND_LINE_LIMIT = 4096, FRAME_LIMIT = 1024 };

bool strace_clone_makes_thread(const char *arguments)
{
    const char *flags = strstr(arguments, "flags=");
    uint64_t bits;
    if (flags && text_starts_with(flags += strlen("flags="), "0x") && scan_hex(&flags, &bits))
        return bits & CLONE_THREAD;
    return strstr(arguments, "CLONE_THREAD") != NULL;
}

static void read_command_line(const char *text, const char *end, struct buffer *out)
{
    if (!text_starts_with(text, ", [\""))
        return;
    for (text += strlen(", ["); *text == '"' && out->length < COMMAND_LINE_LIMIT;) {
        if (out->length)
            buffer_append_char(out, ' ');
        if (!(text = strace_unquote(text, end, COMMAND_LINE_LIMIT, out)))
            return;
        size_t dots = strspn(text, ".");
        buffer_append(out, text, dots);
        text += dots;
        text += strspn(text, ", ");
    }
}

void strace_send_exec(struct tasks *tasks, struct task *task)
{
    CLEANUP(buffer_deinit) struct buffer path = {0}, command_line = {0};
    const char *arguments = buffer_string(&task->call.arguments);
    const char *end = arguments + task->call.arguments.length, *rest = strchr(arguments, '"');
    if (rest && (rest = strace_unquote(rest, end, PATH_MAX, &path)))
        read_command_line(rest, end, &command_line);
    /* execveat on a descriptor, whose path -y shows. */
    const char *open = strchr(arguments, '<'), *close = open ? strchr(open, '>') : NULL;
    if (!path.length && close)
        strace_unescape(span_between(open + 1, close), PATH_MAX, &path);
    tasks_exec(tasks, task->call.time, task, buffer_string(&path),
               command_line.length ? buffer_string(&command_line) : NULL);
}

void strace_apply_prctl(struct tasks *tasks, struct task *task)
{
    static const char start[] = "PR_SET_NAME, \"";
    CLEANUP(buffer_deinit) struct buffer name = {0};
    const char *arguments = buffer_string(&task->call.arguments);
    if (text_starts_with(arguments, start) &&
        strace_unquote(arguments + strlen(start) - 1, arguments + task->call.arguments.length,
                       TASK_NAME_SIZE, &name))
        tasks_rename(tasks, task, buffer_string(&name));
}

/* "/lib/libc.so.6(write+0x10) [0xf8350]", or the unwinder's complaint. Changes the text. */
static bool parse_frame(char *text, struct syscall_frame_record *frame)
{
    char *bracket = strrchr(text, '[');
    const char *offset = bracket ? bracket + 1 : "";
    if (!bracket || bracket - text < 3 || !text_starts_with(bracket - 2, ") ") ||
        !scan_hex(&offset, &frame->offset))
        return false;
    bracket[-2] = '\0';
    /* A C++ name has brackets and may have a slash; a file's base name seldom has a bracket. */
    char *open = strchr(text, '(');
    while (open && text_starts_with(open, "(deleted)"))
        open = strchr(open + 1, '(');
    if (!open)
        return false;
    *open++ = '\0';
    char *plus = strrchr(open, '+');
    if (plus && text_starts_with(plus, "+0x"))
        *plus = '\0';
    frame->module = *text ? text : NULL;
    frame->function = *open ? open : NULL;
    return true;
}

void strace_send_frames(struct tasks *tasks, struct task *task, struct text_span frames)
{
    CLEANUP_FREE char *copy = mem_strndup(frames.start, frames.length);
    tasks_announce(tasks, task, task->call.time);
    char *position = NULL;
    int count = 0;
    for (char *text = strtok_r(copy, "\n", &position); text && count++ < FRAME_LIMIT;
         text = strtok_r(NULL, "\n", &position)) {
        struct record record = {.kind = RECORD_SYSCALL_FRAME,
                                .syscall_frame = {.pid = task->group->pid, .tid = task->tid}};
        if (parse_frame(text, &record.syscall_frame))
            tasks_send(tasks, &record);
    }
}
