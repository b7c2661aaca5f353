/* The one sentence that sums up a verdict. */
#include "report/text/hang.h"

#include "base/text.h"
#include "format/syscalls.h"
#include "report/text/fleet.h"
#include "report/text/short_name.h"
#include "report/text/tasks.h"
#include "report/text/values.h"

#include <inttypes.h>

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
    buffer_append_string(out, " in ");
    append_short_name(out, profile_function_of(profile, frame)->name);
    if (frame->file && frame->line)
        buffer_printf(out, " at %s:%u", text_base_name(frame->file), frame->line);
}

static void append_reentry(const struct hang_thread *thread, struct buffer *out)
{
    if (!thread->reentered)
        return;
    const char *signal =
        thread->wait.handled_signal ? signal_name(thread->wait.handled_signal) : NULL;
    buffer_printf(out, ": %s was entered again from a %s%s", thread->reentered,
                  signal ? "handler of " : "signal handler", signal ? signal : "");
}

static void deadlock_headline(const struct hang *hang, const struct profile *profile,
                              struct buffer *out)
{
    size_t members = 0, behind = 0;
    CLEANUP_ARRAY name_list hosts = {0};
    CLEANUP(interner_deinit) struct interner processes = {0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->verdict != VERDICT_DEADLOCK)
            continue;
        members++;
        ARRAY_PUSH(&hosts,
                   profile_host_of(profile, profile_process_of(profile, thread->thread))->label);
        behind += thread->behind;
        intern(&processes, &profile->threads.items[thread->thread].process, sizeof(uint32_t), NULL);
    }
    if (members == 1) {
        hang_name_thread(profile, &hang->threads.items[hang->cycles.items[0].items[0]], out);
        buffer_append_string(out, " waits for itself");
        append_reentry(&hang->threads.items[hang->cycles.items[0].items[0]], out);
    } else {
        buffer_printf(out, "%zu %s wait for each other", members,
                      processes.entries.count == members ? "processes" : "threads");
    }
    if (members > 1 && profile_names_hosts(profile)) {
        buffer_append_string(out, " on ");
        append_name_ranges(out, &hosts, RANGES_SHOWN);
    }
    if (hang->cycles.count > 1)
        buffer_printf(out, " in %zu cycles", hang->cycles.count);
    if (behind)
        buffer_printf(out, ", and %zu more wait%s behind %s", behind, verb_ending(behind),
                      members == 1 ? "it" : "them");
}

static size_t count_targets(const struct hang *hang, const struct profile *profile,
                            const struct hang_thread **first)
{
    size_t count = 0;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        if (sampled->selected && !sampled->internal && !count++)
            *first = thread;
    }
    return count;
}

static void describe_named(const struct hang *hang, const struct profile *profile,
                           const struct hang_thread *thread, struct buffer *out)
{
    hang_name_thread(profile, thread, out);
    buffer_append_char(out, ' ');
    hang_describe_wait(hang, profile, thread, out);
}

static void blocked_headline(const struct hang *hang, const struct profile *profile,
                             struct buffer *out)
{
    const struct hang_thread *root = &hang->threads.items[hang->roots.items[0]];
    uint32_t index = hang->roots.items[0], followers = 0;
    const struct hang_thread *lone = NULL;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        followers += thread->root == index && thread->next != PROFILE_NONE;
        /* A peer that looks well is less to the point than what it has not answered. */
        if (thread->next == index && root->behind == 1 && !verdict_is_hang(root->verdict))
            lone = thread;
    }
    if (root->root != PROFILE_NONE && root->next != PROFILE_NONE) {
        hang_name_thread(profile, root, out);
        buffer_append_string(out, " is in a circle of waits, which is not a proven deadlock");
        return;
    }
    if (lone && lone->wait.unanswered) {
        describe_named(hang, profile, lone, out);
        return;
    }
    if (followers && followers == root->behind) {
        buffer_printf(out, "%u thread%s wait%s behind ", root->behind, plural(root->behind),
                      verb_ending(root->behind));
        hang_name_thread(profile, root, out);
        buffer_append_string(out, ", which ");
        hang_describe_wait(hang, profile, root, out);
    } else {
        describe_named(hang, profile, root, out);
        if (root->behind)
            buffer_printf(out, "; %u more wait%s with it", root->behind, verb_ending(root->behind));
    }
    if (root->root == PROFILE_NONE || root->by_symptom || wait_kind_is_lock(root->wait.kind))
        return;
    if (root->unwakeable)
        buffer_append_string(out, ", and no thread is left to wake it");
    else if (root->wait.purpose == PURPOSE_FORSAKEN)
        buffer_append_string(out, ", and nothing is left that could end the wait");
    else if (root->shares_fate)
        buffer_append_string(out, ", and no thread is at work on that");
}

static void append_doubt(const struct hang *hang, const struct profile *profile, struct buffer *out)
{
    const struct hang_thread *thread = hang->doubted;
    size_t count = 0;
    ARRAY_FOR_EACH(other, &hang->threads)
        count += other->doubt == thread->doubt &&
                 (!thread->own_lock || strcmp(other->own_lock, thread->own_lock) == 0);
    if (thread->doubt == DOUBT_DENIED) {
        buffer_printf(out, "psample may not read %zu thread%s, which may be hung", count,
                      plural(count));
    } else if (thread->doubt == DOUBT_UNSEEN) {
        bool is_target = profile->threads.items[thread->thread].selected;
        buffer_printf(out,
                      "psample cannot see what %zu thread%s%s wait%s for, so there may be a hang%s",
                      count, plural(count), is_target ? "" : " of another process",
                      verb_ending(count), is_target ? "" : "; add it with -f or -p");
    } else if (thread->doubt == DOUBT_UNREAD_CHILD) {
        describe_named(hang, profile, thread, out);
        buffer_append_string(out, ", which psample may not read, and which may be hung");
    } else if (thread->doubt == DOUBT_OWN_LOCK) {
        buffer_printf(out, "%zu wait%s in %s, so perhaps for a lock of the program's own", count,
                      verb_ending(count), thread->own_lock);
    } else {
        describe_named(hang, profile, thread, out);
        buffer_append_string(out, thread->doubt == DOUBT_UNANSWERED ? ""
                                  : thread->doubt == DOUBT_UNKNOWN_WAIT
                                      ? ", a wait that psample does not know"
                                      : " with no timeout, and may or may not be woken");
    }
}

static void idle_headline(const struct hang *hang, const struct profile *profile,
                          struct buffer *out)
{
    const struct hang_thread *first = NULL;
    size_t count = count_targets(hang, profile, &first);
    if (hang->doubted) {
        buffer_append_string(
            out, hang->doubted->doubt == DOUBT_OWN_LOCK ? "no thread is at work, but " : "");
        append_doubt(hang, profile, out);
    } else if (count == 1) {
        buffer_append_string(out, hang->threads.count == 1 || first->next != PROFILE_NONE
                                      ? "the only thread "
                                      : "the program's only thread ");
        hang_describe_wait(hang, profile, first, out);
        if (first->next != PROFILE_NONE && first->wait.kind == WAIT_CHILD) {
            buffer_append_string(out, ", and that ");
            hang_describe_wait(hang, profile, &hang->threads.items[first->next], out);
        }
    } else if (count) {
        if (count == 2)
            buffer_append_string(out, "both threads wait");
        else
            buffer_printf(out, "all %zu threads wait", count);
        buffer_append_string(out,
                             hang->unseen_runtime.name ? "" : " for work, a timer or a signal");
    } else {
        buffer_append_string(out, hang->threads.count ? "the runtime's threads wait for work"
                                                      : "no thread was sampled");
    }
}

static void progress_headline(const struct hang *hang, const struct profile *profile,
                              struct buffer *out)
{
    const struct hang_thread *first = NULL, *busiest = NULL;
    size_t count = count_targets(hang, profile, &first), busy = 0;
    size_t working = count_with(hang, profile, VERDICT_PROGRESS, &first);
    if (working == 1 && first->next != PROFILE_NONE &&
        !profile->threads.items[hang->threads.items[first->next].thread].selected) {
        describe_named(hang, profile, first, out);
        buffer_append_string(out, ", and that is at work");
        return;
    }
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (hang_never_paused(profile, thread) && !busy++)
            busiest = thread;
    }
    count = count < working ? working : count;
    buffer_printf(out, "%zu of %zu thread%s %s at work", working, count, plural(count),
                  working == 1 ? "is" : "are");
    if (busy) {
        buffer_append_string(out, "; ");
        if (busy == 1)
            hang_name_thread(profile, busiest, out);
        else
            buffer_printf(out, "%zu", busy);
        buffer_printf(out, " %s run without a pause", busy == 1 ? "has" : "have");
    }
    if (hang->doubted && hang->doubted->doubt <= DOUBT_OWN_LOCK) {
        buffer_append_string(out, "; but ");
        append_doubt(hang, profile, out);
    } else if (!busy && !hang->unseen_runtime.name) {
        buffer_append_string(out, ", and none is stuck");
    }
}

static void ended_headline(const struct hang *hang, const struct profile *profile,
                           struct buffer *out)
{
    int64_t first = INT64_MAX, last = 0;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        first = sampled->first_seen < first ? sampled->first_seen : first;
        last = sampled->last_seen > last ? sampled->last_seen : last;
    }
    if (hang->fleet) {
        buffer_append_string(out, "every process ended during its recording");
        return;
    }
    buffer_printf(out, "the process ended after %s of the recording, and was %s when last seen",
                  format_duration(last - (first < profile->begin ? profile->begin : first)).text,
                  hang->verdict == VERDICT_PROGRESS ? "at work" : "waiting");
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
    if (hang->doubted && hang->doubted->doubt == DOUBT_OWN_LOCK) {
        buffer_append_string(out, "; but ");
        append_doubt(hang, profile, out);
    }
}

static void append_headline(const struct hang *hang, const struct profile *profile,
                            struct buffer *out)
{
    const struct hang_thread *first = NULL;
    size_t count = count_with(hang, profile, hang->verdict, &first);
    if (hang->verdict == VERDICT_DEADLOCK) {
        deadlock_headline(hang, profile, out);
    } else if (hang->core && (hang->verdict == VERDICT_PROGRESS ||
                              (hang->verdict == VERDICT_IDLE && hang->threads.count > 1))) {
        instant_headline(hang, profile, out);
    } else if (hang->ended && !verdict_is_hang(hang->verdict)) {
        ended_headline(hang, profile, out);
    } else if (hang->verdict == VERDICT_IDLE) {
        idle_headline(hang, profile, out);
    } else if (hang->verdict == VERDICT_PROGRESS) {
        progress_headline(hang, profile, out);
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

/* The first that is the verdict's cause, or else the first of all. */
static const struct hang_thread *find_symptom(const struct hang *hang,
                                              const struct profile *profile, bool *leads)
{
    const struct hang_thread *first = NULL;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (!thread->symptom)
            continue;
        *leads = thread->by_symptom && thread->verdict == hang->verdict && !hang->tasks_decide &&
                 profile->threads.items[thread->thread].selected &&
                 (hang->verdict != VERDICT_BLOCKED ||
                  (hang->roots.count == 1 && thread == &hang->threads.items[hang->roots.items[0]]));
        if (*leads)
            return thread;
        first = first ? first : thread;
    }
    return verdict_is_hang(hang->verdict) ? first : NULL;
}

static void symptom_headline(const struct hang *hang, const struct profile *profile,
                             const struct hang_thread *thread, struct buffer *out)
{
    hang_describe_symptom(profile, thread, out);
    if (thread->symptom->kind != SYMPTOM_LOOP)
        return;
    buffer_append_string(out, ": it ");
    if (thread->waits)
        hang_describe_wait(hang, profile, thread, out);
    else
        buffer_append_string(out, "runs");
    if (hang->unseen_runtime.name)
        return;
    append_place(
        profile,
        hang_own_frame(profile, profile->threads.items[thread->thread].last.activity.stack), out);
}

char *hang_headline(const struct hang *hang, const struct profile *profile)
{
    if (hang->crashed && !verdict_is_hang(hang->verdict))
        return hang_crash_headline(hang, profile);
    struct buffer headline = {0};
    bool symptom_leads = false;
    const struct hang_thread *ailing = find_symptom(hang, profile, &symptom_leads);
    if (hang->fleet && fleet_headline(hang, profile, &headline))
        symptom_leads = false;
    else if (hang->tasks_decide)
        tasks_headline(&hang->tasks, profile, &headline);
    else if (symptom_leads)
        symptom_headline(hang, profile, ailing, &headline);
    else
        append_headline(hang, profile, &headline);
    if (ailing && !symptom_leads) {
        buffer_append_string(&headline, "; ");
        hang_describe_symptom(profile, ailing, &headline);
    }
    if (hang->unseen_runtime.name)
        buffer_printf(&headline, "; psample cannot see into %s here, but `%s` can",
                      hang->unseen_runtime.name, hang->unseen_runtime.tool);
    if (hang->fleet)
        fleet_finish_headline(hang, &headline);
    return buffer_take(&headline);
}

const char *hang_title(const struct hang *hang)
{
    static const char *const titles[] = {
        [VERDICT_DEADLOCK] = "Deadlock",        [VERDICT_ABANDONED_LOCK] = "Abandoned lock",
        [VERDICT_STOPPED] = "Stopped",          [VERDICT_UNINTERRUPTIBLE] = "Uninterruptible wait",
        [VERDICT_BLOCKED] = "Blocked",          [VERDICT_SPINNING] = "Spinning",
        [VERDICT_PROGRESS] = "Making progress", [VERDICT_IDLE] = "Idle",
    };
    if (verdict_is_hang(hang->verdict))
        return titles[hang->verdict];
    if (hang->ended)
        return "Ended";
    if (hang->is_unknown)
        return "Unknown";
    if (fleet_leading_job(hang) && fleet_leading_job(hang)->state == JOB_UNCLEAR)
        return "Waiting";
    if (hang->verdict == VERDICT_IDLE)
        return hang->certainty == CERTAINTY_SUSPECTED ? "Waiting" : titles[VERDICT_IDLE];
    return hang->core || hang->unseen_runtime.name ? "Running" : titles[VERDICT_PROGRESS];
}
