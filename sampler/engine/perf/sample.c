#include "sampler/engine/perf/sample.h"

#include "base/clock.h"
#include "sampler/engine/host/perf_registers.h"

#include <string.h>

void perf_sample_request(struct perf_event_attr *attributes, bool with_kernel, size_t copy_size)
{
    attributes->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                              PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CALLCHAIN;
    attributes->sample_regs_user = arch_perf_register_mask();
    attributes->sample_stack_user = (uint32_t)copy_size;
    attributes->exclude_kernel = attributes->exclude_hv = !with_kernel;
    attributes->exclude_callchain_kernel = !with_kernel;
    attributes->exclude_guest = 1;
    attributes->sample_id_all = 1;
}

struct words {
    const uint64_t *next;
    size_t left;
    bool overrun;
};

static const uint64_t *take_words(struct words *words, uint64_t count)
{
    const uint64_t *taken = words->next;
    words->overrun |= count > words->left;
    if (!words->overrun) {
        words->next += count;
        words->left -= count;
    }
    return taken;
}

static uint64_t take_word(struct words *words)
{
    const uint64_t *word = take_words(words, 1);
    return words->overrun ? 0 : *word;
}

bool perf_sample_parse(const struct perf_event_header *record, uint64_t sample_type,
                       struct perf_sample *sample)
{
    if (record->type != PERF_RECORD_SAMPLE || record->size < sizeof *record)
        return false;
    struct words words = {(const uint64_t *)(record + 1), record->size / 8U - 1, false};
    uint64_t both_ids = take_word(&words);
    pid_t ids[2];
    memcpy(ids, &both_ids, sizeof ids);
    *sample = (struct perf_sample){.pid = ids[0],
                                   .tid = ids[1],
                                   .time = (int64_t)take_word(&words),
                                   .in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) !=
                                                PERF_RECORD_MISC_USER};
    sample->cpu = sample_type & PERF_SAMPLE_CPU ? (int)(take_word(&words) & INT32_MAX) : -1;
    sample->period = sample_type & PERF_SAMPLE_PERIOD ? take_word(&words) : 1;
    sample->counter = sample_type & PERF_SAMPLE_READ ? take_word(&words) : 0;
    sample->chain_length = sample_type & PERF_SAMPLE_CALLCHAIN ? take_word(&words) : 0;
    sample->chain = take_words(&words, sample->chain_length);
    sample->abi = take_word(&words);
    if (sample->abi)
        sample->registers =
            take_words(&words, (uint64_t)__builtin_popcountll(arch_perf_register_mask()));
    uint64_t room = take_word(&words);
    sample->stack = take_words(&words, room / 8);
    sample->stack_size = room ? take_word(&words) : 0;
    sample->stack_fills_copy = room && sample->stack_size == room;
    return !words.overrun && sample->stack_size <= room / 8 * 8;
}

/* The chain has a part for the kernel and one for the process, each after its mark. */
static uint64_t *copy_chain_part(const struct perf_sample *sample, uint64_t mark, size_t *count)
{
    size_t start = 0;
    while (start < sample->chain_length && sample->chain[start++] != mark)
        continue;
    for (*count = 0; start + *count < sample->chain_length &&
                     sample->chain[start + *count] < (uint64_t)PERF_CONTEXT_MAX;)
        ++*count;
    return *count ? mem_copy(sample->chain + start, *count * sizeof *sample->chain) : NULL;
}

struct snapshot *perf_sample_snapshot(const struct perf_sample *sample)
{
    struct snapshot *snapshot = snapshot_create(sample->pid, sample->tid, MACHINE_UNKNOWN);
    snapshot->time = clock_to_unix(sample->time);
    snapshot->state = 'R';
    snapshot->in_kernel = sample->in_kernel;
    snapshot->kernel_frames =
        copy_chain_part(sample, PERF_CONTEXT_KERNEL, &snapshot->kernel_frame_count);
    snapshot->frame_chain =
        copy_chain_part(sample, PERF_CONTEXT_USER, &snapshot->frame_chain_length);
    if (!sample->abi)
        return snapshot;
    snapshot->machine = arch_perf_registers(sample->abi, sample->registers, &snapshot->registers);
    uint64_t sp = snapshot->registers.value[machine_info(snapshot->machine)->sp];
    if (sample->stack_size)
        memcpy(snapshot_add_copy(snapshot, sp, sample->stack_size)->bytes, sample->stack,
               sample->stack_size);
    return snapshot;
}
