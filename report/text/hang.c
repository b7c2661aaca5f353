#include "report/text/hang.h"

#include "base/text.h"
#include "report/analysis/fleet.h"
#include "report/text/short_name.h"
#include "report/text/values.h"

enum { HOLDERS_NAMED = 4 };

static void append_id(struct buffer *out, const char *what, pid_t id, const char *name,
                      size_t length)
{
    buffer_printf(out, "%s %d", what, id);
    if (length)
        buffer_printf(out, " (%.*s)", (int)length, name);
}

static void name_on_host(const struct profile *profile, const struct hang_thread *thread,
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

void hang_name_thread(const struct profile *profile, const struct hang_thread *thread,
                      struct buffer *out)
{
    name_on_host(profile, thread, out);
    append_whereabouts(out, profile, profile_process_of(profile, thread->thread));
}

/* A C library's types qualify the kind, as in "recursive mutex". A runtime's replace it. */
static bool type_is_noun(const struct wait_record *wait)
{
    static const char *const adjectives[] = {"recursive",      "stdio",       "error-checking",
                                             "adaptive",       "robust",      "priority-",
                                             "process-shared", "read-locked", "System V"};
    struct wait_record private = {.kind = wait->kind};
    if (!wait->type || (!wait_is_within_process(&private) && wait->kind != WAIT_SERVER_LOCK))
        return false;
    for (size_t i = 0; i < COUNT_OF(adjectives); i++) {
        if (text_starts_with(wait->type, adjectives[i]))
            return false;
    }
    return true;
}

static void append_with_article(struct buffer *out, const char *noun)
{
    if (!text_starts_with(noun, "the ") && !text_starts_with(noun, "a ") &&
        !text_starts_with(noun, "an "))
        buffer_append_string(out, noun[0] && strchr("aeioAEIO", noun[0]) ? "an " : "a ");
    buffer_append_string(out, noun);
}

void hang_name_object(const struct hang_thread *thread, struct buffer *out)
{
    static const char *const nouns[WAIT_KIND_COUNT] = {
        [WAIT_CONDVAR] = "condition variable", [WAIT_FLOCK] = "the flock on",
        [WAIT_FCNTL] = "the fcntl lock on",    [WAIT_ONCE] = "one-time initialisation",
        [WAIT_RUNTIME] = "the runtime",        [WAIT_SERVER_LOCK] = "database lock",
    };
    const struct wait_record *wait = &thread->wait;
    enum wait_kind kind = wait->kind;
    if (kind == WAIT_POLL || kind == WAIT_SELECT)
        kind = wait->type ? WAIT_SOCKET : WAIT_FILE;
    bool own_noun = type_is_noun(wait);
    const char *noun = own_noun ? wait->type : nouns[kind] ? nouns[kind] : wait_kind_name(kind);
    bool on_file = wait->kind == WAIT_FLOCK || wait->kind == WAIT_FCNTL;
    if (thread->library_lock) {
        buffer_append_string(out, thread->library_lock->name);
    } else if (!thread->object) {
        append_with_article(out, on_file                   ? "file lock"
                                 : wait->kind == WAIT_FILE ? "descriptor"
                                                           : noun);
    } else if (kind == WAIT_FILE || text_starts_with(thread->object, "pipe:[") ||
               (kind == WAIT_RUNTIME && !own_noun)) {
        buffer_append_string(out, thread->object);
    } else {
        if (wait->type && !own_noun && !on_file && wait->kind != WAIT_RWLOCK)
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
            name_on_host(profile, holder, out);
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
        buffer_append_string(out, wait->kind == WAIT_ONCE ? ", being run by " : ", held by ");
        append_holders(hang, profile, thread, out);
        buffer_append_string(out, wait->holders_inferred ? " (inferred)" : "");
    } else if (wait->gone_holder) {
        buffer_printf(out, ", held by thread %d, which is gone", wait->gone_holder);
    } else if (thread->verdict == VERDICT_ABANDONED_LOCK) {
        buffer_append_string(out, ", whose holder is gone");
    } else if (wait->unseen || wait->unread) {
        buffer_append_string(out, ", whose holder was not found");
    } else if (thread->verdict == VERDICT_BLOCKED && (wait->address || !wait->retries)) {
        buffer_append_string(out, wait->read_locked ? ", held by readers, which are not recorded"
                                                    : ", whose owner is not recorded");
    }
}

static void describe_handover(const struct hang *hang, const struct profile *profile,
                              const struct hang_thread *thread, struct buffer *out)
{
    const struct wait_record *wait = &thread->wait;
    bool is_queue = wait->kind == WAIT_QUEUE;
    buffer_append_string(out, is_queue && wait->access == ACCESS_READ    ? "waits to take from "
                              : is_queue && wait->access == ACCESS_WRITE ? "waits to put into "
                              : wait->kind == WAIT_FUTURE                ? "waits for "
                                                                         : "waits on ");
    hang_name_object(thread, out);
    if (!wait->holders.count)
        return;
    buffer_append_string(out, ", which depends on ");
    append_holders(hang, profile, thread, out);
    buffer_append_string(out, wait->holders_inferred ? " (inferred)" : "");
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

static void append_other_end(const struct hang *hang, const struct profile *profile,
                             const struct hang_thread *thread, struct buffer *out)
{
    uint32_t peer = thread->next != PROFILE_NONE ? thread->next : thread->holders.items[0];
    const struct profile_process *process =
        profile_process_of(profile, hang->threads.items[peer].thread);
    append_id(out, "; the other end is process", process->pid, process->name,
              strlen(process->name));
    append_whereabouts(out, profile, process);
}

static void append_timing(const struct wait_record *wait, struct buffer *out)
{
    if (wait->unanswered)
        buffer_append_string(out, ", where a request has had no answer");
    if (wait->silent >= STUCK_AFTER)
        buffer_printf(out, "%s for %s", wait->unanswered ? "" : ", silent",
                      format_duration(wait->silent).text);
    if (wait->retries)
        buffer_append_string(out, ", and keeps trying");
    else if (wait->timed && wait->timeout)
        buffer_printf(out, ", for at most %s", format_duration(wait->timeout).text);
    else if (wait->timed)
        buffer_append_string(out, ", with a timeout");
}

void hang_describe_wait(const struct hang *hang, const struct profile *profile,
                        const struct hang_thread *thread, struct buffer *out)
{
    const struct profile_activity *activity = &profile->threads.items[thread->thread].last.activity;
    const struct wait_record *wait = &thread->wait;
    if (doubt_hides_thread(thread->doubt)) {
        buffer_append_string(out, thread->doubt == DOUBT_DENIED
                                      ? "may not be read"
                                      : "waits where only a stop could show");
        return;
    }
    if (thread->symptom && thread->symptom->kind == SYMPTOM_FROZEN) {
        buffer_append_string(out, "is frozen");
        return;
    }
    if (hang->fleet && hang->fleet->calls[thread->thread] && !hang_thread_is_joined(thread) &&
        !wait->holders.count) {
        buffer_append_string(out, "waits in ");
        append_short_name(out, hang->fleet->calls[thread->thread]);
        return;
    }
    if (!thread->waits) {
        buffer_append_string(out, activity->state == 'T'    ? "is stopped by a signal"
                                  : activity->state == 't'  ? "is stopped by a debugger or tracer"
                                  : thread == hang->crashed ? "has crashed"
                                  : thread->verdict == VERDICT_SPINNING && !thread->by_symptom
                                      ? "spins"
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
    case WAIT_SERVER_LOCK:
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
        describe_handover(hang, profile, thread, out);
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
    case WAIT_RING:
        buffer_append_string(out, "waits for io_uring");
        break;
    case WAIT_SIGNAL:
        buffer_append_string(out, "waits for a signal");
        break;
    default:
        describe_other(activity, wait, out);
    }
    append_timing(wait, out);
    if (hang_thread_is_joined(thread))
        append_other_end(hang, profile, thread, out);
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

bool hang_note_is_of_core(const struct profile_note *note)
{
    return note->text && (strcmp(note->topic, NOTE_CORE_CUT) == 0 ||
                          strcmp(note->topic, NOTE_CORE_BINARIES) == 0 ||
                          strcmp(note->topic, NOTE_CORE_IDS) == 0 ||
                          strcmp(note->topic, NOTE_CORE_UNVERIFIED) == 0);
}
