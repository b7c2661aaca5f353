#include "format/schema.h"

const char *const wait_kind_words[WAIT_KIND_COUNT + 1] = {
    [WAIT_OTHER] = "other",     [WAIT_MUTEX] = "mutex",
    [WAIT_RWLOCK] = "rwlock",   [WAIT_JOIN] = "join",
    [WAIT_CONDVAR] = "condvar", [WAIT_SEMAPHORE] = "semaphore",
    [WAIT_BARRIER] = "barrier", [WAIT_FUTEX] = "futex",
    [WAIT_PIPE] = "pipe",       [WAIT_SOCKET] = "socket",
    [WAIT_FILE] = "file",       [WAIT_POLL] = "poll",
    [WAIT_SELECT] = "select",   [WAIT_EPOLL] = "epoll",
    [WAIT_FLOCK] = "flock",     [WAIT_FCNTL] = "fcntl",
    [WAIT_CHILD] = "child",     [WAIT_VFORK] = "vfork",
    [WAIT_SLEEP] = "sleep",     [WAIT_SIGNAL] = "signal",
    [WAIT_ONCE] = "once",       [WAIT_QUEUE] = "queue",
    [WAIT_FUTURE] = "future",   [WAIT_RUNTIME] = "runtime",
    [WAIT_RING] = "io_uring",   [WAIT_SERVER_LOCK] = "database",
};

const char *const wait_access_words[] = {"none",    "read", "write", "accept",
                                         "connect", "open", NULL};

static const char *const unseen_words[] = {"none",      "unreadable", "hidden",
                                           "namespace", "host",       NULL};

static const char *const purpose_words[] = {"unknown", "work", "result", "forsaken", NULL};

static const char *const symptom_words[] = {"unknown", "event-loop", "listen-queue", "frozen",
                                            NULL};

const char *symptom_kind_name(enum symptom_kind kind)
{
    return symptom_words[kind];
}

const char *wait_kind_name(enum wait_kind kind)
{
    return wait_kind_words[kind];
}

const char *wait_access_name(enum wait_access access)
{
    return access == ACCESS_NONE ? NULL : wait_access_words[access];
}

const char *wait_unseen_name(enum wait_unseen unseen)
{
    return unseen == UNSEEN_NONE ? NULL : unseen_words[unseen];
}

SCHEMA(wait, "wait", FIELD("t", SECONDS, wait.time), FIELD("since", SECONDS, wait.since),
       FIELD("pid", INT32, wait.pid), FIELD("tid", INT32, wait.tid),
       WORD_FIELD("kind", wait.kind, wait_kind_words),
       WORD_FIELD("access", wait.access, wait_access_words), FIELD("type", STRING, wait.type),
       FIELD("address", HEX, wait.address), FIELD("object", STRING, wait.object),
       FIELD("detail", STRING, wait.detail), WORD_FIELD("purpose", wait.purpose, purpose_words),
       FIELD("shared", BOOL, wait.shared), FIELD("read_locked", BOOL, wait.read_locked),
       FIELD("connected", BOOL, wait.connected), FIELD("has_fd", BOOL, wait.has_fd),
       FIELD("fd", INT32, wait.fd), FIELD("has_queues", BOOL, wait.has_queues),
       FIELD("receive_queue", UINT64, wait.receive_queue),
       FIELD("send_queue", UINT64, wait.send_queue),
       FIELD("member_count", UINT32, wait.member_count), FIELD("members", STRING, wait.members),
       FIELD("peers", STRING, wait.peers), FIELD("unanswered", BOOL, wait.unanswered),
       FIELD("silent", SECONDS, wait.silent), FIELD("holders", IDS, wait.holders),
       FIELD("processes", BOOL, wait.holders_are_processes),
       FIELD("inferred", BOOL, wait.holders_inferred),
       FIELD("all_holders", BOOL, wait.needs_all_holders),
       FIELD("holder_names", STRING, wait.holder_names),
       FIELD("gone_holder", INT32, wait.gone_holder),
       WORD_FIELD("unseen", wait.unseen, unseen_words), FIELD("retries", BOOL, wait.retries),
       FIELD("handled_signal", INT32, wait.handled_signal),
       FIELD("timer_may_end", BOOL, wait.timer_may_end), FIELD("unread", BOOL, wait.unread),
       FIELD("timed", BOOL, wait.timed), FIELD("timeout", SECONDS, wait.timeout),
       FIELD("wchan", STRING, wait.wchan), FIELD("kernel_stack", STRING, wait.kernel_stack));

SCHEMA(deadlock, "deadlock", FIELD("t", SECONDS, deadlock.time),
       FIELD("threads", IDS, deadlock.threads));

SCHEMA(spin, "spin", FIELD("t", SECONDS, spin.time), FIELD("since", SECONDS, spin.since),
       FIELD("pid", INT32, spin.pid), FIELD("tid", INT32, spin.tid),
       FIELD("repeats", BOOL, spin.repeats));

SCHEMA(symptom, "symptom", FIELD("t", SECONDS, symptom.time),
       FIELD("since", SECONDS, symptom.since), FIELD("pid", INT32, symptom.pid),
       FIELD("tid", INT32, symptom.tid), WORD_FIELD("kind", symptom.kind, symptom_words),
       FIELD("object", STRING, symptom.object), FIELD("count", UINT32, symptom.count),
       FIELD("limit", UINT32, symptom.limit), FIELD("waited", SECONDS, symptom.waited));

SCHEMA(core, "core", FIELD("pid", INT32, core.pid), FIELD("signal", INT32, core.signal),
       FIELD("tid", INT32, core.tid), FIELD("sender", INT32, core.sender),
       FIELD("crashed", BOOL, core.crashed), FIELD("has_address", BOOL, core.has_address),
       FIELD("address", HEX, core.address));
