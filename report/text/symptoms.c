#include "report/text/hang.h"

#include "report/text/values.h"

static void describe_backlog(const struct symptom_record *queue, int64_t lasted, struct buffer *out)
{
    buffer_printf(out, "%u connection%s wait%s on %s", queue->count, plural(queue->count),
                  queue->count == 1 ? "s" : "", queue->object ? queue->object : "a socket");
    if (queue->count > queue->limit)
        buffer_append_string(out, ", whose queue is full");
    buffer_printf(out, ", and none has been accepted for %s",
                  format_duration(queue->waited > lasted ? queue->waited : lasted).text);
}

void hang_describe_symptom(const struct profile *profile, const struct hang_thread *thread,
                           struct buffer *out)
{
    const struct symptom_record *symptom = thread->symptom;
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    int64_t lasted = symptom->time > symptom->since ? symptom->time - symptom->since : 0;
    if (symptom->kind == SYMPTOM_BACKLOG) {
        describe_backlog(symptom, lasted, out);
        if (profile_names_hosts(profile)) {
            buffer_printf(out, " by process %d", process->pid);
            append_whereabouts(out, profile, process);
        }
    } else if (symptom->kind == SYMPTOM_FROZEN) {
        buffer_printf(out, "process %d", symptom->pid);
        append_whereabouts(out, profile, process);
        buffer_printf(out, " is frozen by its cgroup, %s", symptom->object ? symptom->object : "/");
    } else {
        buffer_append_string(out, "the event loop of ");
        hang_name_thread(profile, thread, out);
        buffer_printf(out, " has not been back to its poll for %s", format_duration(lasted).text);
    }
}
