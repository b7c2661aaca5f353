#include "sampler/rounds/shortfalls.h"

#include "base/clock.h"
#include "sampler/engine/trace/trace.h"

#include <sys/param.h>

#define NOTABLE_CPU_WAIT (100 * NS_PER_MS)
/* A note is made past one part in this many. */
enum { NOTABLE_CPU_WAIT_SHARE = 5, NOTABLE_LOWERED_SHARE = 10, NOTABLE_BIASED_SHARE = 33 };
enum { FEWEST_BIASED = 5, NOTABLE_TRACED_WAIT_SHARE = 10 };
/* The user is told once more than one interval in this many has had no round of its own. */
enum { LOWERED_SHARE = 4, LOWERED_FEWEST = 50, OPENING_ROUNDS = 2 };

static double asked_rate(const struct targets *targets)
{
    return (double)NS_PER_SECOND / (double)targets->settings->sampling.interval;
}

static const char *why_lowered(const struct rate_shortfalls *shortfalls)
{
    return shortfalls->own_wait > shortfalls->own_run ? "psample itself had to wait for a CPU"
                                                      : "a round takes too long";
}

/* The first round reads every thread, and the second makes up for that time. Neither says anything
 * of the rate that can be kept. */
void shortfalls_warn(struct rate_shortfalls *shortfalls, struct targets *targets, uint64_t rounds,
                     int64_t now)
{
    if (rounds <= OPENING_ROUNDS) {
        shortfalls->opening_total = targets->total;
        shortfalls->opening_end = now;
        return;
    }
    rounds -= OPENING_ROUNDS;
    uint64_t total = targets->total - shortfalls->opening_total;
    if (shortfalls->warned_lowered || total < LOWERED_FEWEST ||
        (total - rounds) * LOWERED_SHARE < total ||
        now - shortfalls->opening_end < NS_PER_SECOND / 2 || targets->settings->hang.dump)
        return;
    shortfalls->warned_lowered = true;
    double asked = asked_rate(targets);
    CLEANUP_FREE char *text =
        mem_format("cannot keep %.0f Hz, as %s: the rate is lowered to about %.*f Hz, and "
                   "each round counts for the time that it stands for",
                   asked, why_lowered(shortfalls), asked * (double)rounds < 10 * (double)total,
                   asked * (double)rounds / (double)total);
    pipeline_post_warning(targets->pipeline, text);
}

static double share_of_sum(uint64_t part, uint64_t rest)
{
    return part ? (double)part / (double)(part + rest) : 0;
}

/* The scheduler's totals leave out processes too short to be seen, and the samples count a thread
 * in a tracer's stop as waiting. So both must agree. */
static void note_cpu_waits(const struct rate_shortfalls *shortfalls, struct targets *targets)
{
    const struct cpu_totals *cpu = &targets->cpu;
    double share =
        MIN(share_of_sum(cpu->wait_time, cpu->run_time), share_of_sum(cpu->waiting, cpu->on_cpu));
    uint64_t length = shortfalls->intervals * (uint64_t)targets->settings->sampling.interval;
    if (cpu->wait_time > MAX(NOTABLE_CPU_WAIT, length / NOTABLE_CPU_WAIT_SHARE) &&
        share * NOTABLE_CPU_WAIT_SHARE > 1)
        pipeline_post_note(targets->pipeline, NOTE_CPU_WAIT, 0, 1, false,
                           "threads spent %.*f%% of their running time waiting for a CPU: the "
                           "machine is overloaded, or a CPU quota holds them back",
                           share > 0.99, 100 * share);
}

/* Each of the tracer's stops sends the thread to the back of its CPU's queue. It is then found
 * just past that stop, where it got the CPU again, far more often than it is there. */
static bool note_bias_by_tracing(struct rate_shortfalls *shortfalls, struct targets *targets)
{
    const struct cpu_totals *cpu = &targets->cpu;
    const struct settings *settings = targets->settings;
    double share = share_of_sum(cpu->wait_time, cpu->run_time);
    bool is_crowded =
        share * NOTABLE_TRACED_WAIT_SHARE > 1 || shortfalls->own_wait > shortfalls->own_run;
    if (!trace_is_wanted(&settings->trace) || settings->sampling.prefers_perf ||
        !stop_policy_allows_stops(targets) || cpu->on_cpu < FEWEST_BIASED || !is_crowded)
        return false;
    pipeline_post_note(
        targets->pipeline, NOTE_BIASED, 0, 1, !shortfalls->warned_biased,
        "the shares of functions are biased, perhaps by tens of points: with no perf events, "
        "threads that are traced and wait for CPUs are mostly found at a traced call or just "
        "after it. Profile without --syscalls and --func, or allow perf events");
    shortfalls->warned_biased = true;
    return true;
}

static void note_bias(struct rate_shortfalls *shortfalls, struct targets *targets)
{
    const struct cpu_totals *cpu = &targets->cpu;
    if (cpu->biased < FEWEST_BIASED || cpu->biased * NOTABLE_BIASED_SHARE < cpu->on_cpu ||
        targets->settings->hang.dump)
        return;
    pipeline_post_note(targets->pipeline, NOTE_BIASED, 0, 1, !shortfalls->warned_biased,
                       "the profile is biased toward syscalls, by up to %.0f%% of the CPU time: "
                       "psample could not take the threads' CPUs from them, as it may use too few "
                       "CPUs or they are real-time. Widen its affinity, or allow perf events",
                       100 * (double)cpu->biased / (double)cpu->on_cpu);
    shortfalls->warned_biased = true;
}

void shortfalls_end_segment(struct rate_shortfalls *shortfalls, struct targets *targets)
{
    note_cpu_waits(shortfalls, targets);
    if (!note_bias_by_tracing(shortfalls, targets))
        note_bias(shortfalls, targets);
    uint64_t intervals = shortfalls->intervals, lowered = shortfalls->lowered;
    bool is_severe =
        lowered >= LOWERED_FEWEST && 2 * lowered > intervals && !targets->settings->hang.dump;
    if (lowered * NOTABLE_LOWERED_SHARE > intervals)
        pipeline_post_note(targets->pipeline, NOTE_RATE_LOWERED, 0, lowered,
                           !shortfalls->warned_lowered && is_severe,
                           "the rate was %.3g Hz in place of %.0f, as %s; each round counts for "
                           "the time that it stands for, so shares stay true",
                           asked_rate(targets) * (1 - (double)lowered / (double)intervals),
                           asked_rate(targets), why_lowered(shortfalls));
    shortfalls->warned_lowered |= is_severe;
    if (shortfalls->lost)
        pipeline_post_note(targets->pipeline, "lost-rounds", 0, shortfalls->lost, false,
                           "rounds were left out while psample was suspended or could not write");
    targets->cpu = (struct cpu_totals){0};
    targets->missing = (struct missing_notes){0};
    shortfalls->intervals = shortfalls->lowered = shortfalls->lost = 0;
    shortfalls->own_run = shortfalls->own_wait = 0;
}
