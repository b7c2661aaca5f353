#include "report/text/fleet.h"

#include "base/text.h"
#include "report/text/hang.h"
#include "report/text/short_name.h"
#include "report/text/values.h"

enum { CALLS_NAMED = 3 };

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

void process_names_init(struct process_names *names, const struct profile *profile,
                        const struct hang_list *processes)
{
    *names = (struct process_names){0};
    CLEANUP_ARRAY struct hang_list ranks = {0};
    ARRAY_FOR_EACH(index, processes) {
        const struct profile_process *process = &profile->processes.items[*index];
        const struct launch_record *launch = &process->launch;
        ARRAY_PUSH(&names->hosts, profile_host_of(profile, process)->label);
        if (launch->pod)
            ARRAY_PUSH(&names->pods, launch->pod);
        if (launch->unit)
            ARRAY_PUSH(&names->units, launch->unit);
        if (launch->launcher)
            ARRAY_PUSH(&ranks, launch->rank);
        names->job = index == processes->items || names->job == launch->job ? launch->job : NULL;
    }
    ARRAY_SORT(&ranks, compare_numbers);
    ARRAY_FOR_EACH(rank, &ranks)
        number_ranges_add(&names->ranks, *rank);
}

void process_names_deinit(struct process_names *names)
{
    ARRAY_DEINIT(&names->hosts);
    ARRAY_DEINIT(&names->pods);
    ARRAY_DEINIT(&names->units);
    ARRAY_DEINIT(&names->ranks);
}

void append_ranks(struct buffer *out, const number_ranges *ranks)
{
    buffer_printf(out, "rank%s ", plural(number_ranges_count(ranks)));
    append_number_ranges(out, ranks, RANGES_SHOWN);
}

static bool has_several(const name_list *names)
{
    for (size_t i = 1; i < names->count; i++) {
        if (names->items[i] != names->items[0])
            return true;
    }
    return false;
}

void fleet_name_processes(const struct hang *hang, const struct profile *profile,
                          const struct hang_list *processes, struct buffer *out)
{
    CLEANUP(process_names_deinit) struct process_names names;
    process_names_init(&names, profile, processes);
    const struct profile_process *first = &profile->processes.items[processes->items[0]];
    if (names.ranks.count) {
        append_ranks(out, &names.ranks);
        if (hang->fleet->jobs.count > 1 && names.job)
            buffer_printf(out, " of job %s", names.job);
    } else if (names.units.count == processes->count && !names.pods.count) {
        append_name_ranges(out, &names.units, RANGES_SHOWN);
    } else {
        buffer_append_string(out, *first->name ? first->name : "a program");
    }
    if (processes->count == 1 && first->pid)
        buffer_printf(out, " (pid %d)", first->pid);
    if (names.pods.count) {
        buffer_printf(out, " in pod%s ", has_several(&names.pods) ? "s" : "");
        append_name_ranges(out, &names.pods, RANGES_SHOWN);
    }
    /* A pod is its own host to a psample that runs in it. */
    if (names.pods.count && names.pods.count == names.hosts.count &&
        memcmp(names.pods.items, names.hosts.items, names.pods.count * sizeof(char *)) == 0)
        return;
    buffer_append_string(out, " on ");
    append_name_ranges(out, &names.hosts, RANGES_SHOWN);
}

/* Those in the state; of waiting ones, only those at the site, unless that is PROFILE_NONE. */
static uint64_t append_ranks_in(struct buffer *out, const struct job *job, enum rank_state state,
                                uint32_t site)
{
    CLEANUP_ARRAY number_ranges ranks = {0};
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (rank->state == state && (site == PROFILE_NONE || rank->site == site))
            number_ranges_add(&ranks, rank->number);
    }
    append_ranks(out, &ranks);
    return number_ranges_count(&ranks);
}

static bool append_own_line(struct buffer *out, const struct profile *profile, uint32_t thread,
                            const char *before)
{
    const struct profile_thread *sampled = &profile->threads.items[thread];
    const struct profile_frame *frame = hang_own_frame(
        profile, sampled->call.samples ? sampled->call.stack : sampled->last.activity.stack);
    if (!frame || !frame->file || !frame->line)
        return false;
    buffer_printf(out, "%s %s:%u", before, text_base_name(frame->file), frame->line);
    return true;
}

/* "ranks 0-2 wait in MPI_Allreduce" */
static void append_waiters(struct buffer *out, const struct fleet *fleet, const struct job *job)
{
    const char *call = NULL;
    bool differ = false;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        differ |=
            rank->state == RANK_WAITS && call && strcmp(call, fleet->calls[rank->thread]) != 0;
        call = call ? call : fleet->calls[rank->thread];
    }
    uint64_t count = append_ranks_in(out, job, RANK_WAITS, PROFILE_NONE);
    buffer_printf(out, " wait%s in ", count == 1 ? "s" : "");
    append_short_name(out, call ? call : "a call");
    buffer_append_string(out, differ ? " and other calls" : "");
}

static void describe_mismatch(const struct hang *hang, const struct profile *profile,
                              const struct job *job, struct buffer *out)
{
    CLEANUP(interner_deinit) struct interner sites = {0};
    buffer_append_string(out, "the ranks wait in different calls: ");
    for (size_t i = 0; i <= job->ranks.count; i++) {
        const struct job_rank *rank = i ? &job->ranks.items[i - 1] : job->odd;
        bool added;
        if (intern(&sites, &rank->site, sizeof rank->site, &added) >= CALLS_NAMED || !added)
            continue;
        buffer_append_string(out, i ? "; " : "");
        append_ranks_in(out, job, RANK_WAITS, rank->site);
        buffer_append_string(out, " in ");
        append_short_name(out, hang->fleet->calls[rank->thread]);
        append_own_line(out, profile, rank->thread, " at");
    }
    if (sites.entries.count > CALLS_NAMED)
        buffer_printf(out, "; others in %zu more", sites.entries.count - CALLS_NAMED);
}

static void describe_awaited(const struct hang *hang, const struct profile *profile,
                             const struct job *job, struct buffer *out)
{
    append_waiters(out, hang->fleet, job);
    buffer_append_string(out, ", while ");
    if (job->state == JOB_AWAITS_WORK) {
        uint64_t count = append_ranks_in(out, job, RANK_WORKS, PROFILE_NONE);
        buffer_append_string(out, count == 1 ? " is at work" : " are at work");
        return;
    }
    size_t alike = 0;
    ARRAY_FOR_EACH(rank, &job->ranks)
        alike += rank->state == job->odd->state;
    buffer_printf(out, "rank %u on %s", job->odd->number,
                  profile_host_of(profile, profile_process_of(profile, job->odd->thread))->label);
    buffer_append_string(out, append_own_line(out, profile, job->odd->thread, ", at") ? ", " : " ");
    const struct hang_thread *thread = hang_find_thread(hang, job->odd->thread);
    if (thread)
        hang_describe_wait(hang, profile, thread, out);
    else
        buffer_append_string(out, "is elsewhere");
    if (alike > 1)
        buffer_printf(out, ", and %zu more %s elsewhere too", alike - 1, alike == 2 ? "is" : "are");
}

void fleet_describe_job(const struct hang *hang, const struct profile *profile,
                        const struct job *job, struct buffer *out)
{
    if (hang->fleet->jobs.count > 1 && job->name)
        buffer_printf(out, "in job %s, ", job->name);
    bool all_wait = !job->odd || job->odd->state == RANK_WAITS;
    if (!all_wait)
        describe_awaited(hang, profile, job, out);
    else if (job->odd)
        describe_mismatch(hang, profile, job, out);
    else
        append_waiters(out, hang->fleet, job);
    if (job->silence >= BEYOND_DOUBT_AFTER)
        buffer_printf(out, "; no message has passed between hosts for %s",
                      format_duration(job->silence).text);
    else if (job->state == JOB_STALLED)
        buffer_append_string(out, ", and no message passes");
    else if (job->state == JOB_UNCLEAR && all_wait)
        buffer_append_string(out, " at every sample, but messages may be passing unseen");
}

const struct job *fleet_leading_job(const struct hang *hang)
{
    const struct job *job = hang->fleet && hang->fleet->jobs.count ? hang->fleet->jobs.items : NULL;
    if (!job || job->state == JOB_MOVES)
        return NULL;
    if (!verdict_is_hang(hang->verdict))
        return job_is_hung(job) || hang->is_unknown ? NULL : job;
    return job_is_hung(job) && hang->verdict == VERDICT_BLOCKED && !hang->tasks_decide &&
                   job->certainty <= hang->certainty
               ? job
               : NULL;
}

static bool circle_headline(const struct hang *hang, const struct profile *profile,
                            struct buffer *out)
{
    if (hang->verdict != VERDICT_BLOCKED || hang->tasks_decide || !hang->roots.count)
        return false;
    const struct hang_thread *root = &hang->threads.items[hang->roots.items[0]], *thread = root;
    if (root->root != hang->roots.items[0] || root->next == PROFILE_NONE)
        return false;
    CLEANUP_ARRAY name_list hosts = {0};
    do {
        ARRAY_PUSH(&hosts,
                   profile_host_of(profile, profile_process_of(profile, thread->thread))->label);
        thread = &hang->threads.items[thread->next];
    } while (thread != root);
    if (!has_several(&hosts))
        return false;
    buffer_printf(out, "%zu threads on ", hosts.count);
    append_name_ranges(out, &hosts, RANGES_SHOWN);
    buffer_append_string(out, " wait for each other in a circle");
    return true;
}

static bool healthy_headline(const struct hang *hang, const struct profile *profile,
                             struct buffer *out)
{
    if (hang->verdict != VERDICT_PROGRESS || hang->core || hang->ended || hang->doubted)
        return false;
    CLEANUP(interner_deinit) struct interner all = {0};
    CLEANUP(interner_deinit) struct interner working = {0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        if (sampled->selected)
            intern(&all, &sampled->process, sizeof sampled->process, NULL);
        if (sampled->selected && thread->verdict == VERDICT_PROGRESS)
            intern(&working, &sampled->process, sizeof sampled->process, NULL);
    }
    if (!working.entries.count)
        return false;
    buffer_printf(out, "%s of %s process%s %s at work%s", format_count(working.entries.count).text,
                  format_count(all.entries.count).text, all.entries.count == 1 ? "" : "es",
                  working.entries.count == 1 ? "is" : "are",
                  hang->unseen_runtime.name ? "" : ", and none is stuck");
    return true;
}

bool fleet_headline(const struct hang *hang, const struct profile *profile, struct buffer *out)
{
    const struct job *job = fleet_leading_job(hang);
    if (job)
        fleet_describe_job(hang, profile, job, out);
    return job || circle_headline(hang, profile, out) || healthy_headline(hang, profile, out);
}

void fleet_finish_headline(const struct hang *hang, struct buffer *out)
{
    const struct fleet *fleet = hang->fleet;
    if (fleet->jobs.count && job_is_hung(fleet->jobs.items) && !fleet_leading_job(hang)) {
        buffer_append_string(out, "; ");
        append_waiters(out, fleet, fleet->jobs.items);
    }
    uint64_t ranks = 0, hosts = fleet->missing_hosts.count;
    ARRAY_FOR_EACH(job, &fleet->jobs)
        ranks += number_ranges_count(&job->missing);
    if (hosts || ranks)
        buffer_append_string(out, "; ");
    if (hosts)
        buffer_printf(out, "%s host%s%s", format_count(hosts).text, plural(hosts),
                      ranks ? " and " : "");
    if (ranks)
        buffer_printf(out, "%s rank%s", format_count(ranks).text, plural(ranks));
    if (hosts || ranks)
        buffer_append_string(out, hosts + ranks == 1 ? " is missing" : " are missing");
    else if (fleet->lacks_recordings && !verdict_is_hang(hang->verdict))
        buffer_append_string(out, "; not every host was seen in full");
}
