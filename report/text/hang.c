#include "report/text/hang.h"

#include "base/text.h"
#include "format/syscalls.h"
#include "report/text/tasks.h"
#include "report/text/values.h"

#include <inttypes.h>

enum { HOLDERS_NAMED = 4 };

static void append_id(struct buffer *out, const char *what, pid_t id, const char *name,
                      size_t length)
{
    buffer_printf(out, "%s %d", what, id);
    if (length)
        buffer_printf(out, " (%.*s)", (int)length, name);
}

void hang_name_thread(const struct profile *profile, const struct hang_thread *thread,
                      struct buffer *out)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    bool is_process = process->related && sampled->tid == process->pid;
    append_id(out, is_process ? "process" : "thread", sampled->tid, sampled->name,
              strlen(sampled->name));
    if (process->related && !is_process)
        append_id(out, " of process", process->pid, process->name, strlen(process->name));
}

void hang_name_object(const struct hang_thread *thread, struct buffer *out)
{
    static const char *const nouns[WAIT_KIND_COUNT] = {
        [WAIT_CONDVAR] = "condition variable",
        [WAIT_FLOCK] = "the flock on",
        [WAIT_FCNTL] = "the fcntl lock on",
    };
    const struct wait_record *wait = &thread->wait;
    enum wait_kind kind = wait->kind;
    if (kind == WAIT_POLL || kind == WAIT_SELECT)
        kind = wait->type ? WAIT_SOCKET : WAIT_FILE;
    const char *noun = nouns[kind] ? nouns[kind] : wait_kind_name(kind);
    bool on_file = wait->kind == WAIT_FLOCK || wait->kind == WAIT_FCNTL;
    if (!thread->object) {
        buffer_printf(out, "a %s",
                      on_file                   ? "file lock"
                      : wait->kind == WAIT_FILE ? "descriptor"
                                                : noun);
    } else if (kind == WAIT_FILE || text_starts_with(thread->object, "pipe:[")) {
        buffer_append_string(out, thread->object);
    } else {
        if (wait->type && !on_file && wait->kind != WAIT_RWLOCK)
            buffer_printf(out, "%s ", wait->type);
        if (!text_starts_with(thread->object, "socket:["))
            buffer_printf(out, "%s ", noun);
        buffer_append_string(out, thread->object);
    }
}

static void append_holders(const struct hang *hang, const struct profile *profile,
                           const struct hang_thread *thread, struct buffer *out)
{
    const struct wait_record *wait = &thread->wait;
    if (!wait->holders_are_processes && wait->holders.count == 1 && thread->holders.count == 1) {
        const struct hang_thread *holder = &hang->threads.items[thread->holders.items[0]];
        if (holder == thread)
            buffer_append_string(out, "itself");
        else
            hang_name_thread(profile, holder, out);
        return;
    }
    const char *names = wait->holder_names ? wait->holder_names : "";
    for (size_t i = 0; i < wait->holders.count && i < HOLDERS_NAMED; i++) {
        size_t length = strcspn(names, "\n");
        buffer_append_string(out, i ? ", " : "");
        if (wait->holders_are_processes && wait->holders.ids[i] == wait->pid)
            buffer_append_string(out, "its own process");
        else
            append_id(out, wait->holders_are_processes ? "process" : "thread", wait->holders.ids[i],
                      names, length);
        names += length + (names[length] != '\0');
    }
    if (wait->holders.count > HOLDERS_NAMED)
        buffer_printf(out, " and %zu more", wait->holders.count - HOLDERS_NAMED);
}

static void describe_lock(const struct hang *hang, const struct profile *profile,
                          const struct hang_thread *thread, struct buffer *out)
{
    const struct wait_record *wait = &thread->wait;
    if (wait->kind == WAIT_RWLOCK && wait->access)
        buffer_printf(out, "waits to %s-lock ", wait_access_name(wait->access));
    else
        buffer_append_string(out, "waits for ");
    hang_name_object(thread, out);
    if (wait->holders.count) {
        buffer_append_string(out, ", held by ");
        append_holders(hang, profile, thread, out);
    } else if (wait->gone_holder) {
        buffer_printf(out, ", held by thread %d, which is gone", wait->gone_holder);
    } else if (wait->unseen) {
        buffer_append_string(out, ", whose holder was not found");
    } else if (thread->verdict == VERDICT_BLOCKED) {
        buffer_append_string(out, wait->read_locked ? ", held by readers, which are not recorded"
                                                    : ", whose owner is not recorded");
    }
}

static void describe_descriptor(const struct hang *hang, const struct profile *profile,
                                const struct hang_thread *thread, struct buffer *out)
{
    static const char *const verbs[] = {
        [ACCESS_NONE] = "waits on ",
        [ACCESS_READ] = "waits to read from ",
        [ACCESS_WRITE] = "waits to write to ",
        [ACCESS_ACCEPT] = "waits for a connection on ",
        [ACCESS_CONNECT] = "waits to connect ",
        [ACCESS_OPEN] = "waits to open ",
    };
    const struct wait_record *wait = &thread->wait;
    buffer_append_string(out, verbs[wait->access]);
    hang_name_object(thread, out);
    if (wait->has_fd)
        buffer_printf(out, " (fd %d)", wait->fd);
    if (!wait->holders.count)
        return;
    buffer_append_string(out, wait->has_queues              ? ", whose peer is "
                              : wait->access == ACCESS_READ ? ", written by "
                                                            : ", read by ");
    append_holders(hang, profile, thread, out);
}

static void describe_task(const struct hang *hang, const struct profile *profile,
                          const struct hang_thread *thread, struct buffer *out)
{
    const struct wait_record *wait = &thread->wait;
    buffer_append_string(out, wait->holders.count > 1 ? "waits for one of " : "waits for ");
    if (wait->holders.count)
        append_holders(hang, profile, thread, out);
    else
        buffer_append_string(out, wait->kind == WAIT_JOIN ? "a thread" : "a child");
    buffer_append_string(out, wait->kind == WAIT_VFORK  ? " to exec or exit, after vfork"
                              : wait->kind == WAIT_JOIN ? " to end"
                                                        : " to exit");
}

static void describe_other(const struct profile_activity *activity, const struct wait_record *wait,
                           struct buffer *out)
{
    buffer_printf(out, "waits in %s", activity->syscall ? activity->syscall : "the kernel");
    if (wait->wchan && activity->state != 'D')
        buffer_printf(out, " (%s)", wait->wchan);
}

void hang_describe_wait(const struct hang *hang, const struct profile *profile,
                        const struct hang_thread *thread, struct buffer *out)
{
    const struct profile_activity *activity = &profile->threads.items[thread->thread].last.activity;
    const struct wait_record *wait = &thread->wait;
    if (!thread->waits) {
        buffer_append_string(out, activity->state == 'T'    ? "is stopped by a signal"
                                  : activity->state == 't'  ? "is stopped by a debugger or tracer"
                                  : thread == hang->crashed ? "has crashed"
                                  : thread->verdict == VERDICT_SPINNING ? "spins"
                                                                        : "runs");
        return;
    }
    switch (wait->kind) {
    case WAIT_MUTEX:
    case WAIT_RWLOCK:
    case WAIT_FLOCK:
    case WAIT_FCNTL:
    case WAIT_ONCE:
    case WAIT_RUNTIME:
        describe_lock(hang, profile, thread, out);
        break;
    case WAIT_JOIN:
    case WAIT_CHILD:
    case WAIT_VFORK:
        describe_task(hang, profile, thread, out);
        break;
    case WAIT_CONDVAR:
    case WAIT_SEMAPHORE:
    case WAIT_BARRIER:
    case WAIT_FUTEX:
    case WAIT_QUEUE:
    case WAIT_FUTURE:
        buffer_append_string(out, "waits on ");
        hang_name_object(thread, out);
        break;
    case WAIT_PIPE:
    case WAIT_SOCKET:
    case WAIT_FILE:
        describe_descriptor(hang, profile, thread, out);
        break;
    case WAIT_POLL:
    case WAIT_SELECT:
    case WAIT_EPOLL:
        if (thread->object) {
            describe_descriptor(hang, profile, thread, out);
            break;
        }
        buffer_printf(out, "waits in %s", wait_kind_name(wait->kind));
        if (wait->time && (wait->member_count || wait->unseen != UNSEEN_HOST))
            buffer_printf(out, " on %u descriptor%s", wait->member_count,
                          plural(wait->member_count));
        break;
    case WAIT_SLEEP:
        buffer_printf(out, "sleeps%s%s", wait->timeout ? " for " : "",
                      wait->timeout ? format_duration(wait->timeout).text : "");
        return;
    case WAIT_SIGNAL:
        buffer_append_string(out, "waits for a signal");
        break;
    default:
        describe_other(activity, wait, out);
    }
    if (wait->timed && wait->timeout)
        buffer_printf(out, ", for at most %s", format_duration(wait->timeout).text);
    else if (wait->timed)
        buffer_append_string(out, ", with a timeout");
}

const char *hang_describe_unseen(const struct hang *hang)
{
    static const char *const phrases[] = {
        [UNSEEN_UNREADABLE] = "processes that psample may not read, such as other users'",
        [UNSEEN_HIDDEN] = "processes that /proc hides (hidepid)",
        [UNSEEN_NAMESPACE] = "processes outside psample's pid namespace",
        [UNSEEN_HOST] = "descriptors and other processes, which a core file does not hold",
    };
    enum wait_unseen widest = UNSEEN_NONE;
    ARRAY_FOR_EACH(thread, &hang->threads)
        widest = thread->wait.unseen > widest ? thread->wait.unseen : widest;
    return phrases[widest];
}

static size_t count_with(const struct hang *hang, const struct profile *profile,
                         enum verdict verdict, const struct hang_thread **first)
{
    size_t count = 0;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->verdict == verdict && profile->threads.items[thread->thread].selected &&
            !count++)
            *first = thread;
    }
    return count;
}

static const char *verb_ending(size_t count)
{
    return count == 1 ? "s" : "";
}

static void append_place(const struct profile *profile, const struct profile_frame *frame,
                         struct buffer *out)
{
    if (!frame)
        return;
    buffer_printf(out, " in %s", profile_function_of(profile, frame)->name);
    if (frame->file && frame->line)
        buffer_printf(out, " at %s:%u", text_base_name(frame->file), frame->line);
}

static void deadlock_headline(const struct hang *hang, const struct profile *profile,
                              struct buffer *out)
{
    size_t members = 0, behind = 0;
    CLEANUP(interner_deinit) struct interner processes = {0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->verdict != VERDICT_DEADLOCK)
            continue;
        members++;
        behind += thread->behind;
        intern(&processes, &profile->threads.items[thread->thread].process, sizeof(uint32_t), NULL);
    }
    if (members == 1) {
        hang_name_thread(profile, &hang->threads.items[hang->cycles.items[0].items[0]], out);
        buffer_append_string(out, " waits for itself");
    } else {
        buffer_printf(out, "%zu %s wait for each other", members,
                      processes.entries.count == members ? "processes" : "threads");
    }
    if (hang->cycles.count > 1)
        buffer_printf(out, " in %zu cycles", hang->cycles.count);
    if (behind)
        buffer_printf(out, ", and %zu more wait%s behind %s", behind, verb_ending(behind),
                      members == 1 ? "it" : "them");
}

static void blocked_headline(const struct hang *hang, const struct profile *profile,
                             struct buffer *out)
{
    const struct hang_thread *root = &hang->threads.items[hang->roots.items[0]];
    if (root->root == PROFILE_NONE) {
        buffer_printf(out, "%u thread%s wait%s behind ", root->behind, plural(root->behind),
                      verb_ending(root->behind));
        hang_name_thread(profile, root, out);
        buffer_append_string(out, ", which ");
        hang_describe_wait(hang, profile, root, out);
    } else if (root->next != PROFILE_NONE) {
        hang_name_thread(profile, root, out);
        buffer_append_string(out, " is in a circle of waits, which is not a proven deadlock");
    } else {
        hang_name_thread(profile, root, out);
        buffer_append_char(out, ' ');
        hang_describe_wait(hang, profile, root, out);
        if (root->behind)
            buffer_printf(out, "; %u more wait%s with it", root->behind, verb_ending(root->behind));
    }
}

/* Returns whether there were any. */
static bool append_own_locks(const struct hang *hang, struct buffer *out)
{
    const char *function = NULL;
    size_t count = 0;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        function = function ? function : thread->own_lock;
        count += thread->own_lock && strcmp(thread->own_lock, function) == 0;
    }
    if (count)
        buffer_printf(out, "; but %zu wait%s in %s, so perhaps for a lock of the program's own",
                      count, verb_ending(count), function);
    return count > 0;
}

static void idle_headline(const struct hang *hang, const struct profile *profile,
                          struct buffer *out)
{
    size_t count = hang->threads.count;
    if (count == 1) {
        buffer_append_string(out, "the only thread ");
        hang_describe_wait(hang, profile, hang->threads.items, out);
    } else if (count) {
        if (count == 2)
            buffer_append_string(out, "both threads wait for ");
        else
            buffer_printf(out, "all %zu threads wait for ", count);
        buffer_append_string(out, hang_is_closed(hang) ? "each other, with no timeout"
                                                       : "work, a timer or a signal");
    } else {
        buffer_append_string(out, "no thread was sampled");
    }
    if (hang_is_closed(hang))
        buffer_append_string(out, ", so this may well be a hang");
    else
        append_own_locks(hang, out);
}

static void progress_headline(const struct hang *hang, const struct profile *profile,
                              size_t working, struct buffer *out)
{
    const struct hang_thread *first = NULL;
    size_t busy = 0, count = hang->threads.count;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (hang_never_paused(profile, thread) && !busy++)
            first = thread;
    }
    buffer_printf(out, "%zu of %zu thread%s %s at work", working, count, plural(count),
                  working == 1 ? "is" : "are");
    if (!first) {
        if (!append_own_locks(hang, out))
            buffer_append_string(out, ", and none is stuck");
        return;
    }
    buffer_append_string(out, "; ");
    if (busy == 1)
        hang_name_thread(profile, first, out);
    else
        buffer_printf(out, "%zu", busy);
    buffer_printf(out, " %s run without a pause", busy == 1 ? "has" : "have");
}

void hang_describe_signal(const struct hang *hang, struct buffer *out)
{
    const struct core_record *core = hang->core;
    const char *name = signal_name(core->signal);
    bool is_raised = core->crashed && core->sender;
    buffer_printf(out, "thread %d %s ", core->tid, is_raised ? "raised" : "took");
    if (name)
        buffer_append_string(out, name);
    else
        buffer_printf(out, "signal %d", core->signal);
    if (core->has_address)
        buffer_printf(out, " on address 0x%" PRIx64, core->address);
    if (core->sender && !is_raised)
        buffer_printf(out, " from process %d", core->sender);
}

char *hang_crash_headline(const struct hang *hang, const struct profile *profile)
{
    struct buffer headline = {0};
    hang_describe_signal(hang, &headline);
    append_place(profile, hang_crash_frame(hang, profile), &headline);
    return buffer_take(&headline);
}

/* Work or a spin, rest or a wait for an answer that never comes: only time would tell. */
static void instant_headline(const struct hang *hang, const struct profile *profile,
                             struct buffer *out)
{
    const struct hang_thread *first = NULL;
    size_t running = count_with(hang, profile, VERDICT_PROGRESS, &first),
           count = hang->threads.count;
    if (running)
        buffer_printf(out,
                      "%zu of %zu thread%s %s running; one instant cannot tell work from a spin",
                      running, count, plural(count), running == 1 ? "was" : "were");
    else
        buffer_printf(out, "all %zu threads were waiting, and none is known to have been held up",
                      count);
    append_own_locks(hang, out);
}

static void append_headline(const struct hang *hang, const struct profile *profile,
                            struct buffer *out)
{
    const struct hang_thread *first = NULL;
    size_t count = count_with(hang, profile, hang->verdict, &first);
    if (hang->verdict == VERDICT_DEADLOCK) {
        deadlock_headline(hang, profile, out);
    } else if (hang->core && (hang->verdict == VERDICT_PROGRESS ||
                              (hang->verdict == VERDICT_IDLE && hang->threads.count > 1 &&
                               !hang_is_closed(hang)))) {
        instant_headline(hang, profile, out);
    } else if (hang->verdict == VERDICT_IDLE) {
        idle_headline(hang, profile, out);
    } else if (hang->verdict == VERDICT_PROGRESS) {
        progress_headline(hang, profile, count, out);
    } else if (hang->verdict == VERDICT_BLOCKED || hang->verdict == VERDICT_ABANDONED_LOCK ||
               !first) {
        blocked_headline(hang, profile, out);
    } else {
        hang_name_thread(profile, first, out);
        if (hang->verdict == VERDICT_SPINNING) {
            buffer_printf(out, " has stayed in one loop for %s",
                          format_duration(first->still).text);
            append_place(
                profile,
                hang_own_frame(profile, profile->threads.items[first->thread].last.activity.stack),
                out);
        } else {
            buffer_append_string(
                out, hang->verdict == VERDICT_STOPPED ? " " : " is in state D, where it ");
            hang_describe_wait(hang, profile, first, out);
        }
        if (count > 1)
            buffer_printf(out, "; so %s %zu more",
                          hang->verdict == VERDICT_SPINNING ? (count == 2 ? "has" : "have")
                          : count == 2                      ? "is"
                                                            : "are",
                          count - 1);
    }
}

char *hang_headline(const struct hang *hang, const struct profile *profile)
{
    if (hang->crashed && !verdict_is_hang(hang->verdict))
        return hang_crash_headline(hang, profile);
    struct buffer headline = {0};
    if (hang->tasks_decide)
        tasks_headline(&hang->tasks, profile, &headline);
    else
        append_headline(hang, profile, &headline);
    return buffer_take(&headline);
}

bool hang_note_is_of_core(const struct profile_note *note)
{
    return note->text && (strcmp(note->topic, NOTE_CORE_CUT) == 0 ||
                          strcmp(note->topic, NOTE_CORE_BINARIES) == 0 ||
                          strcmp(note->topic, NOTE_CORE_IDS) == 0 ||
                          strcmp(note->topic, NOTE_CORE_UNVERIFIED) == 0);
}
