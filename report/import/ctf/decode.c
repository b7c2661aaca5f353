/* From the library's messages to our events. */
#include "base/intern.h"
#include "base/text.h"
#include "report/import/ctf/event.h"
#include "report/import/ctf/library.h"

#include <limits.h>

static void write_event(FILE *out, struct ctf_event event, const char *name, const char *text,
                        const char *path)
{
    size_t name_length = strnlen(name, NAME_MAX), text_length = strnlen(text, 16 * PATH_MAX);
    size_t path_length = strnlen(path, PATH_MAX);
    event.text_offset = (uint32_t)name_length + 1;
    event.path_offset = event.text_offset + (uint32_t)text_length + 1;
    event.size = (uint32_t)(sizeof event + event.path_offset + path_length + 1);
    fwrite_unlocked(&event, sizeof event, 1, out);
    const char *strings[] = {name, text, path};
    size_t lengths[] = {name_length, text_length, path_length};
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        fwrite_unlocked(strings[i], 1, lengths[i], out);
        putc_unlocked('\0', out);
    }
}

_Static_assert(offsetof(struct ctf_event, name) == sizeof(struct ctf_event),
               "no padding at the end");

#ifdef HAVE_BABELTRACE

/* In the year 2096, so that a time and a duration can be added. */
#define TIME_LIMIT INT64_C(4000000000000000000)

struct class_meaning {
    bool wanted;
    enum ctf_kind kind;
    const char *syscall;
};

struct stream_state {
    uint32_t cpu;
    bool has_clock;
    int64_t lossy_until; /* -1 outside a range with a loss */
    bool edge_at_end;    /* the range runs to the end of the next packet, not just to its start */
};

struct decoding {
    struct babeltrace bt;
    FILE *out;
    int64_t time;
    bool begun;
    struct interner class_keys, stream_keys, cpus;
    ARRAY(struct class_meaning) classes;
    ARRAY(struct stream_state) streams;
    struct buffer text;
};

static struct class_meaning meaning_of_name(const char *name)
{
    static const struct {
        const char *name;
        bool is_prefix;
        enum ctf_kind kind;
    } names[] = {
        {"syscall_entry_", true, CTF_ENTRY},
        {"syscall_exit_", true, CTF_RETURN},
        {"compat_syscall_entry_", true, CTF_ENTRY},
        {"compat_syscall_exit_", true, CTF_RETURN},
        {"sys_", true, CTF_ENTRY},
        {"compat_sys_", true, CTF_ENTRY},
        {"exit_syscall", false, CTF_RETURN},
        {"compat_exit_syscall", false, CTF_RETURN},
        {"signal_deliver", false, CTF_SIGNAL},
        {"sched_switch", false, CTF_SWITCH},
        {"sched_process_fork", false, CTF_FORK},
        {"sched_process_exec", false, CTF_EXEC},
        {"sched_process_exit", false, CTF_THREAD_EXIT},
        {"lttng_statedump_process_state", false, CTF_STATE},
        {"lttng_statedump_end", false, CTF_STATE_END},
    };
    for (size_t i = 0; name && i < COUNT_OF(names); i++) {
        if (!text_starts_with(name, names[i].name))
            continue;
        const char *rest = name + strlen(names[i].name);
        if (names[i].is_prefix == (*rest != '\0'))
            return (struct class_meaning){true, names[i].kind, rest};
    }
    return (struct class_meaning){0};
}

static struct class_meaning meaning_of(struct decoding *decoding, const bt_event *event)
{
    const void *class = decoding->bt.event_borrow_class_const(event);
    bool added;
    uint32_t index = intern(&decoding->class_keys, &class, sizeof class, &added);
    if (added)
        ARRAY_PUSH(&decoding->classes, meaning_of_name(decoding->bt.event_class_get_name(class)));
    return decoding->classes.items[index];
}

static const char *environment(const struct babeltrace *bt, const bt_stream *stream,
                               const char *key)
{
    const bt_value *value = bt->trace_borrow_environment_entry_value_by_name_const(
        bt->stream_borrow_trace_const(stream), key);
    return value && bt->value_get_type(value) == BT_VALUE_TYPE_STRING ? bt->value_string_get(value)
                                                                      : "";
}

static struct stream_state *state_of(struct decoding *decoding, const bt_stream *stream)
{
    const struct babeltrace *bt = &decoding->bt;
    const void *key = stream;
    bool added;
    uint32_t index = intern(&decoding->stream_keys, &key, sizeof key, &added);
    if (!added)
        return &decoding->streams.items[index];
    /* Until a packet names its CPU, the stream stands for one. */
    int64_t cpu = -1 - (int64_t)index;
    struct stream_state state = {.cpu = intern(&decoding->cpus, &cpu, sizeof cpu, NULL),
                                 .has_clock = bt->stream_class_borrow_default_clock_class_const(
                                     bt->stream_borrow_class_const(stream)),
                                 .lossy_until = -1};
    ARRAY_PUSH(&decoding->streams, state);
    if (!decoding->begun)
        write_event(decoding->out, (struct ctf_event){.kind = CTF_BEGIN},
                    environment(bt, stream, "hostname"), environment(bt, stream, "kernel_release"),
                    "");
    decoding->begun = true;
    return &decoding->streams.items[index];
}

static int64_t time_of(const struct decoding *decoding, const bt_clock_snapshot *snapshot)
{
    int64_t time;
    if (decoding->bt.clock_snapshot_get_ns_from_origin(snapshot, &time) != 0) {
        decoding->bt.current_thread_clear_error();
        return decoding->time;
    }
    return time < 0 ? 0 : time < TIME_LIMIT ? time : TIME_LIMIT;
}

static pid_t id_member(const struct babeltrace *bt, const bt_field *fields, const char *name)
{
    int64_t id = name ? babeltrace_integer(bt, fields, name) : 0;
    return id > 0 && id <= INT32_MAX ? (pid_t)id : 0;
}

static struct ctf_thread thread_members(const struct babeltrace *bt, const bt_field *fields,
                                        const char *tid, const char *pid, const char *name)
{
    struct ctf_thread thread = {id_member(bt, fields, tid), id_member(bt, fields, pid), ""};
    const char *text = name ? babeltrace_string(bt, fields, name) : "";
    memcpy(thread.name, text, strnlen(text, sizeof thread.name - 1));
    return thread;
}

static void read_context(const struct babeltrace *bt, const bt_field *context, bool inner,
                         struct ctf_event *event)
{
    if (event->has_context || !babeltrace_has(bt, context, inner ? "vtid" : "tid"))
        return;
    event->has_context = true;
    event->current =
        thread_members(bt, context, inner ? "vtid" : "tid", inner ? "vpid" : "pid", "procname");
    event->parent = id_member(bt, context, inner ? "vppid" : "ppid");
}

static void read_payload(const struct babeltrace *bt, const bt_field *fields,
                         struct ctf_event *event)
{
    switch (event->kind) {
    case CTF_ENTRY:
        event->value =
            babeltrace_integer(bt, fields, "clone_flags") | babeltrace_integer(bt, fields, "flags");
        break;
    case CTF_RETURN:
        event->value = babeltrace_integer(bt, fields, "ret");
        break;
    case CTF_SIGNAL:
        event->value = babeltrace_integer(bt, fields, "sig");
        break;
    case CTF_SWITCH:
        event->subject = thread_members(bt, fields, "prev_tid", NULL, "prev_comm");
        event->other = thread_members(bt, fields, "next_tid", NULL, "next_comm");
        break;
    case CTF_FORK:
        event->subject = thread_members(bt, fields, "parent_tid", "parent_pid", "parent_comm");
        event->other = thread_members(bt, fields, "child_tid", "child_pid", "child_comm");
        break;
    case CTF_STATE:
        event->subject = thread_members(bt, fields, "tid", "pid", "name");
        event->other = thread_members(bt, fields, NULL, "ppid", NULL);
        break;
    default:
        event->subject = thread_members(bt, fields, "tid", NULL, "comm");
        event->other = thread_members(bt, fields, "old_tid", NULL, NULL);
    }
}

static void decode_event(struct decoding *decoding, const bt_message *message)
{
    const struct babeltrace *bt = &decoding->bt;
    const bt_event *source = bt->message_event_borrow_event_const(message);
    struct class_meaning meaning = meaning_of(decoding, source);
    if (!meaning.wanted)
        return;
    const struct stream_state *stream = state_of(decoding, bt->event_borrow_stream_const(source));
    decoding->time =
        stream->has_clock
            ? time_of(decoding, bt->message_event_borrow_default_clock_snapshot_const(message))
            : decoding->time + 1;
    struct ctf_event event = {.kind = meaning.kind, .cpu = stream->cpu, .time = decoding->time};
    const bt_field *common = bt->event_borrow_common_context_field_const(source);
    read_context(bt, common, false, &event);
    read_context(bt, bt->event_borrow_specific_context_field_const(source), false, &event);
    read_context(bt, common, true, &event);
    const bt_field *fields = bt->event_borrow_payload_field_const(source);
    read_payload(bt, fields, &event);
    decoding->text.length = 0;
    if (event.kind == CTF_ENTRY || event.kind == CTF_RETURN || event.kind == CTF_SIGNAL)
        babeltrace_describe(bt, fields, &decoding->text);
    bool execs = event.kind == CTF_EXEC || syscall_execs(meaning.syscall);
    write_event(decoding->out, event, meaning.syscall, buffer_string(&decoding->text),
                execs ? babeltrace_string(bt, fields, "filename") : "");
}

static void decode_packet_edge(struct decoding *decoding, const bt_packet *packet, bool is_end)
{
    const struct babeltrace *bt = &decoding->bt;
    struct stream_state *stream = state_of(decoding, bt->packet_borrow_stream_const(packet));
    const bt_field *context = bt->packet_borrow_context_field_const(packet);
    if (babeltrace_has(bt, context, "cpu_id")) {
        int64_t cpu = babeltrace_integer(bt, context, "cpu_id") & INT64_MAX;
        stream->cpu = intern(&decoding->cpus, &cpu, sizeof cpu, NULL);
    }
    if (stream->lossy_until < 0)
        return;
    struct ctf_event event = {.kind = CTF_LOSS_EDGE,
                              .cpu = stream->cpu,
                              .time = decoding->time,
                              .until = stream->lossy_until};
    write_event(decoding->out, event, "", "", "");
    if (is_end || !stream->edge_at_end)
        stream->lossy_until = -1;
}

static void write_loss(struct decoding *decoding, const bt_stream *source, enum ctf_kind kind,
                       uint64_t count, const bt_clock_snapshot *end)
{
    struct stream_state *stream = state_of(decoding, source);
    struct ctf_event event = {.kind = kind,
                              .cpu = stream->cpu,
                              .time = decoding->time,
                              .until = end ? time_of(decoding, end) : decoding->time,
                              .value = count < UINT32_MAX ? (int64_t)count : 0};
    stream->edge_at_end =
        kind == CTF_LOST_EVENTS || (stream->lossy_until >= 0 && stream->edge_at_end);
    stream->lossy_until = event.until > stream->lossy_until ? event.until : stream->lossy_until;
    write_event(decoding->out, event, "", "", "");
}

static void decode_lost_events(struct decoding *decoding, const bt_message *message)
{
    const struct babeltrace *bt = &decoding->bt;
    const bt_stream *stream = bt->message_discarded_events_borrow_stream_const(message);
    uint64_t count;
    bool counted = bt->message_discarded_events_get_count(message, &count);
    bool timed = bt->stream_class_discarded_events_have_default_clock_snapshots(
        bt->stream_borrow_class_const(stream));
    write_loss(decoding, stream, CTF_LOST_EVENTS, counted ? count : 0,
               timed ? bt->message_discarded_events_borrow_end_default_clock_snapshot_const(message)
                     : NULL);
}

static void decode_lost_packets(struct decoding *decoding, const bt_message *message)
{
    const struct babeltrace *bt = &decoding->bt;
    const bt_stream *stream = bt->message_discarded_packets_borrow_stream_const(message);
    uint64_t count;
    bool counted = bt->message_discarded_packets_get_count(message, &count);
    bool timed = bt->stream_class_discarded_packets_have_default_clock_snapshots(
        bt->stream_borrow_class_const(stream));
    write_loss(decoding, stream, CTF_LOST_PACKETS, counted ? count : 0,
               timed
                   ? bt->message_discarded_packets_borrow_end_default_clock_snapshot_const(message)
                   : NULL);
}

static void decode_message(void *context, const bt_message *message)
{
    struct decoding *decoding = context;
    const struct babeltrace *bt = &decoding->bt;
    bt_message_type type = bt->message_get_type(message);
    if (type == BT_MESSAGE_TYPE_EVENT)
        decode_event(decoding, message);
    else if (type == BT_MESSAGE_TYPE_PACKET_BEGINNING)
        decode_packet_edge(decoding, bt->message_packet_beginning_borrow_packet_const(message),
                           false);
    else if (type == BT_MESSAGE_TYPE_PACKET_END)
        decode_packet_edge(decoding, bt->message_packet_end_borrow_packet_const(message), true);
    else if (type == BT_MESSAGE_TYPE_DISCARDED_EVENTS)
        decode_lost_events(decoding, message);
    else if (type == BT_MESSAGE_TYPE_DISCARDED_PACKETS)
        decode_lost_packets(decoding, message);
}

static struct error *decode(const char *directory, FILE *out)
{
    struct decoding decoding = {.out = out};
    TRY(babeltrace_load(&decoding.bt));
    return babeltrace_read(&decoding.bt, directory, decode_message, &decoding);
}

#else

static struct error *decode(const char *directory, FILE *out)
{
    (void)directory, (void)out;
    return error_create("this psample-report was built without libbabeltrace2, so it cannot read "
                        "CTF traces; install libbabeltrace2-dev and build it again");
}

#endif

void ctf_decode(const char *directory, FILE *out)
{
    DESTROY(error) struct error *error = decode(directory, out);
    write_event(out, (struct ctf_event){.kind = error ? CTF_FAILURE : CTF_END}, "",
                error ? error->message : "", "");
}
