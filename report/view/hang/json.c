#include "report/view/hang/json.h"

#include "base/clock.h"
#include "format/missing.h"
#include "format/syscalls.h"
#include "report/text/json.h"
#include "report/view/hang/fleet.h"
#include "report/view/hang/tasks.h"

#include <inttypes.h>

struct hang_writer {
    struct json json;
    const struct hang *hang;
    const struct profile *profile;
};

static pid_t tid_of(const struct hang_writer *writer, uint32_t index)
{
    return writer->profile->threads.items[writer->hang->threads.items[index].thread].tid;
}

static void write_tids(struct hang_writer *writer, const char *key, const struct hang_list *list)
{
    json_begin_array(&writer->json, key);
    ARRAY_FOR_EACH(index, list)
        json_integer(&writer->json, NULL, tid_of(writer, *index));
    json_end_array(&writer->json);
}

static void write_if_known(struct json *json, const char *key, const char *text)
{
    if (text)
        json_string(json, key, text);
}

static void write_lines(struct json *json, const char *key, const char *lines)
{
    if (!lines)
        return;
    CLEANUP_FREE char *copy = mem_strdup(lines);
    json_begin_array(json, key);
    for (char *rest = copy; rest;)
        json_string(json, NULL, strsep(&rest, "\n"));
    json_end_array(json);
}

static void write_wait(struct hang_writer *writer, const struct hang_thread *thread)
{
    struct json *json = &writer->json;
    const struct wait_record *wait = &thread->wait;
    json_begin_object(json, "waits_for");
    json_string(json, "kind", wait_kind_name(wait->kind));
    json_string(json, "object", thread->object);
    json_begin_array(json, "holders");
    for (size_t i = 0; i < wait->holders.count; i++)
        json_integer(json, NULL, wait->holders.ids[i]);
    json_end_array(json);
    if (wait->holders.count || wait->gone_holder)
        json_string(json, "holders_are", wait->holders_inferred ? "inferred" : "recorded");
    if (hang_thread_is_joined(thread)) {
        uint32_t peer = thread->next != PROFILE_NONE ? thread->next : thread->holders.items[0];
        json_thread_id(json, "peer", writer->profile, writer->hang->threads.items[peer].thread);
    }
    if (wait->gone_holder)
        json_integer(json, "gone_holder", wait->gone_holder);
    write_if_known(json, "unseen", wait_unseen_name(wait->unseen));
    write_if_known(json, "type", wait->type);
    write_if_known(json, "detail", wait->detail);
    write_if_known(json, "access", wait_access_name(wait->access));
    if (wait->address) {
        CLEANUP_FREE char *address = mem_format("0x%" PRIx64, wait->address);
        json_string(json, "address", address);
    }
    if (wait->has_fd)
        json_integer(json, "fd", wait->fd);
    if (wait->has_queues) {
        json_unsigned(json, "receive_queue", wait->receive_queue);
        json_unsigned(json, "send_queue", wait->send_queue);
    }
    if (wait->member_count)
        json_unsigned(json, "descriptor_count", wait->member_count);
    write_lines(json, "descriptors", wait->members);
    write_lines(json, "peers", wait->peers);
    if (wait->unanswered)
        json_bool(json, "unanswered", true);
    if (wait->silent)
        json_time(json, "silent_seconds", wait->silent, NS_PER_SECOND);
    if (wait->time)
        json_bool(json, "timed", wait->timed);
    if (wait->timeout)
        json_time(json, "timeout_seconds", wait->timeout, NS_PER_SECOND);
    write_if_known(json, "wchan", wait->wchan);
    write_lines(json, "kernel_stack", wait->kernel_stack);
    json_end_object(json);
}

static void write_symptom(struct json *json, const struct symptom_record *symptom)
{
    json_begin_object(json, "symptom");
    json_string(json, "kind", symptom_kind_name(symptom->kind));
    json_string(json, "object", symptom->object);
    json_time(json, "seconds", symptom->time - symptom->since, NS_PER_SECOND);
    if (symptom->kind == SYMPTOM_BACKLOG) {
        json_unsigned(json, "queued", symptom->count);
        json_unsigned(json, "backlog", symptom->limit);
    }
    json_end_object(json);
}

static void write_thread(struct hang_writer *writer, const struct hang_thread *thread)
{
    struct json *json = &writer->json;
    const struct profile_thread *sampled = &writer->profile->threads.items[thread->thread];
    const struct profile_process *process = profile_process_of(writer->profile, thread->thread);
    const struct profile_activity *activity = &sampled->last.activity;
    json_newline(json);
    json_begin_object(json, NULL);
    json_host(json, writer->profile, process);
    json_integer(json, "pid", process->pid);
    json_integer(json, "tid", sampled->tid);
    json_string(json, "name", sampled->name);
    json_string(json, "state", (char[]){activity->state, '\0'});
    json_string(json, "syscall", activity->syscall);
    json_string(json, "verdict",
                doubt_hides_thread(thread->doubt) && !verdict_is_hang(thread->verdict)
                    ? NULL
                    : verdict_name(thread->verdict));
    json_bool(json, "related", process->related);
    if (sampled->internal)
        json_bool(json, "internal", true);
    write_if_known(json, "runtime_state", sampled->runtime_state);
    if (writer->hang->fleet)
        write_if_known(json, "call", writer->hang->fleet->calls[thread->thread]);
    if (writer->profile->recordings.items[process->recording].is_core)
        json_null(json, "still_seconds");
    else
        json_time(json, "still_seconds", thread->still, NS_PER_SECOND);
    if (thread->waits)
        write_wait(writer, thread);
    else
        json_null(json, "waits_for");
    if (thread->symptom)
        write_symptom(json, thread->symptom);
    json_stack(json, "frames", writer->profile, activity->stack);
    json_string(json, "stack_end",
                stack_end_name(writer->profile->stacks.items[activity->stack].end));
    json_end_object(json);
}

static void write_core(struct json *json, const struct core_record *core,
                       const struct profile *profile)
{
    json_begin_object(json, "core");
    json_bool(json, "crashed", core->crashed);
    json_string(json, "signal", core->signal ? signal_name(core->signal) : NULL);
    if (core->signal)
        json_integer(json, "tid", core->tid);
    if (core->sender)
        json_integer(json, "sender", core->sender);
    if (core->has_address) {
        CLEANUP_FREE char *address = mem_format("0x%" PRIx64, core->address);
        json_string(json, "address", address);
    }
    json_begin_object(json, "notes");
    ARRAY_FOR_EACH(note, &profile->notes) {
        if (hang_note_is_of_core(note))
            json_string(json, note->topic, note->text);
    }
    json_end_object(json);
    json_end_object(json);
}

static void write_missing(struct json *json, const struct profile *profile)
{
    bool any = false;
    ARRAY_FOR_EACH(note, &profile->notes) {
        if (!missing_evidence_of(note->topic))
            continue;
        if (!any)
            json_begin_object(json, "missing");
        any = true;
        json_string(json, missing_evidence_of(note->topic), note->text);
    }
    if (any)
        json_end_object(json);
}

void hang_print_json(FILE *out, const struct hang *hang, const struct profile *profile)
{
    struct hang_writer writer = {{.out = out}, hang, profile};
    struct json *json = &writer.json;
    json_begin_object(json, NULL);
    json_string(json, "verdict", hang->is_unknown ? NULL : verdict_name(hang->verdict));
    json_string(json, "certainty", certainty_name(hang->certainty));
    json_bool(json, "hung", verdict_is_hang(hang->verdict));
    CLEANUP_FREE char *headline = hang_headline(hang, profile);
    json_string(json, "headline", headline);
    write_if_known(json, "unseen_runtime", hang->unseen_runtime.name);
    write_missing(json, profile);
    if (hang->fleet)
        fleet_write_json(json, hang, profile);
    else if (hang->core)
        write_core(json, hang->core, profile);
    json_begin_array(json, "cycles");
    ARRAY_FOR_EACH(cycle, &hang->cycles)
        write_tids(&writer, NULL, cycle);
    json_end_array(json);
    json_begin_array(json, "roots");
    ARRAY_FOR_EACH(root, &hang->roots) {
        json_begin_object(json, NULL);
        json_host(json, profile, profile_process_of(profile, hang->threads.items[*root].thread));
        json_integer(json, "tid", tid_of(&writer, *root));
        json_unsigned(json, "behind", hang->threads.items[*root].behind);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "threads");
    ARRAY_FOR_EACH(group, &hang->groups) {
        ARRAY_FOR_EACH(index, &group->threads)
            write_thread(&writer, &hang->threads.items[*index]);
    }
    json_end_array(json);
    tasks_write_json(json, &hang->tasks, profile);
    json_end_object(json);
}
