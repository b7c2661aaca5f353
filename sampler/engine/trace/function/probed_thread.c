/* From a thread's hits, of either engine, to its calls. */
#include "base/clock.h"
#include "sampler/engine/trace/function/internal.h"

#include <sys/ptrace.h>

enum { QUEUED_SIGNALS_AT_ONCE = 32 };

struct error *probed_thread_open_uprobes(struct probed_thread *thread)
{
    struct uprobe_events *events = &thread->space->tracer->uprobes;
    TRY(uprobe_thread_catch_up(&thread->uprobes, events));
    ARRAY_FOR_EACH(each, &thread->space->loaded) {
        const struct code_file *file = each->file;
        for (size_t i = 0; !thread->uprobes.stops && i < file->sites_defined; i++) {
            const struct probe_site *site = &file->sites.items[i];
            if (site->roles & SITE_LOADER && site->event < thread->uprobes.fds.count)
                TRY(uprobe_thread_stop_at(&thread->uprobes, &events->events.items[site->event],
                                          each->bias + site->address));
        }
    }
    return NULL;
}

struct probed_thread *probed_thread_create(struct probed_space *space, pid_t pid, pid_t tid,
                                           bool recorded)
{
    struct function_tracer *tracer = space->tracer;
    struct probed_thread *thread = mem_alloc(sizeof *thread);
    *thread = (struct probed_thread){.space = space,
                                     .recorded = recorded,
                                     .pairing = {.pid = pid, .tid = tid, .sink = tracer->sink},
                                     .uprobes.tid = tid};
    DL_APPEND(space->threads, thread);
    if (tracer->uses_uprobes && !tracer->withdrawn)
        function_tracer_fail(tracer, probed_thread_open_uprobes(thread));
    return thread;
}

static void finish_uprobes(struct probed_thread *thread)
{
    struct function_tracer *tracer = thread->space->tracer;
    uint64_t hits = uprobe_thread_disable(&thread->uprobes);
    probed_thread_drain(thread);
    if (hits > thread->uprobes.hits_read) {
        tracer->lost_hits += hits - thread->uprobes.hits_read;
        pairing_lose(&thread->pairing);
    }
    uprobe_thread_deinit(&thread->uprobes, &tracer->uprobes, tracer->withdrawn);
}

void probed_thread_destroy(struct probed_thread *thread, enum call_end end)
{
    if (thread->space->tracer->uses_uprobes)
        finish_uprobes(thread);
    /* A thread that could not be stopped in time may yet run what is in its slot. */
    if (thread->hit.slot && !thread->space->tracer->withdrawn)
        breakpoints_end_step(&thread->space->breakpoints, &thread->hit, NULL);
    pairing_end_all(&thread->pairing, end, clock_monotonic());
    pairing_deinit(&thread->pairing);
    DL_DELETE(thread->space->threads, thread);
    free(thread);
}

static void pair_exit(struct probed_thread *thread, const struct probe_site *site, uint64_t sp,
                      int64_t time)
{
    struct function_tracer *tracer = thread->space->tracer;
    struct call_pairing *pairing = &thread->pairing;
    bool is_followed =
        site->roles & SITE_IMPORT_JUMP && tracer->catalog.import_followed.items[site->import];
    if (site->roles & SITE_LANDING) {
        /* Where a call pushes nothing, it has the stack pointer of the frame that made it. */
        pairing_land(pairing, sp + arch_call_pushes_nothing, time);
    } else if (site->roles & SITE_RETURN) {
        pairing_return(pairing, sp, time);
    } else if (site->roles & SITE_LOOP) {
        pairing_jump(pairing, sp, NEXT_IS_LOOP);
    } else if (site->roles & SITE_TAIL_JUMP || is_followed) {
        pairing_jump(pairing, sp, NEXT_IS_TAIL_CALL);
    } else if (site->roles & (SITE_BLIND_JUMP | SITE_IMPORT_JUMP)) {
        const char *function = pairing_return(pairing, sp, time);
        if (function && tracer->blind_ends++ == 0)
            tracer->blind_function = function;
    }
}

static void handle_hit(struct probed_thread *thread, const struct probe_site *site, uint64_t sp,
                       uint64_t flags, int64_t time)
{
    if (site->roles & SITE_LOADER) {
        thread->space->stale = true;
        thread->space->loader_hits++;
    }
    if (!thread->recorded)
        return;
    if (site->roles & SITE_THROW)
        pairing_throw(&thread->pairing, sp);
    if (site->roles & SITE_ENTRY)
        pairing_enter(&thread->pairing, site->function, sp, time);
    if (arch_branch_is_taken(&site->instruction, flags))
        pair_exit(thread, site, sp, time);
}

void probed_thread_drain(struct probed_thread *thread)
{
    struct trap_frame frame;
    int64_t time;
    /* What a full ring holds, so that one busy thread cannot keep us here. */
    for (size_t left = thread->uprobes.ring.size / sizeof(uint64_t); left > 0; left--) {
        enum uprobe_reading reading = uprobe_thread_read(&thread->uprobes, &frame, &time);
        if (reading == UPROBE_NONE)
            break;
        const struct probe_site *site =
            reading == UPROBE_HIT ? loaded_files_find_site(&thread->space->loaded, frame.pc) : NULL;
        if (site)
            handle_hit(thread, site, frame.sp, frame.flags, time);
        else if (reading == UPROBE_LOSS)
            pairing_lose(&thread->pairing);
    }
}

/* A hit counts only once its instruction has run: a signal can send the thread back before it. */
static void count_breakpoint_hit(struct probed_thread *thread)
{
    const struct breakpoint_hit *hit = &thread->hit;
    if (!thread->space->tracer->withdrawn)
        handle_hit(thread, &hit->site, hit->sp, hit->flags, hit->time);
    probed_space_refresh(thread->space);
}

static bool is_breakpoint_signal(const struct probed_thread *thread, const siginfo_t *info)
{
    return info->si_signo == SIGTRAP &&
           info->si_code == thread->space->tracer->breakpoint->signal_code;
}

static bool claim_step(struct probed_thread *thread, const siginfo_t *info,
                       struct trap_frame *frame)
{
    bool is_step = info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;
    /* A string instruction traps after each repetition. */
    if (is_step && frame->pc == thread->hit.slot)
        return true;
    bool has_run = breakpoints_end_step(&thread->space->breakpoints, &thread->hit, frame);
    arch_write_trap_frame(thread->pairing.tid, frame);
    if (has_run)
        count_breakpoint_hit(thread);
    return is_step;
}

static bool claim_breakpoint(struct probed_thread *thread, struct trap_frame *frame, int64_t time)
{
    struct probed_space *space = thread->space;
    uint64_t address = frame->pc - ARCH_BREAKPOINT_SIZE;
    const struct probe_site *site = loaded_files_find_site(&space->loaded, address);
    if (!site)
        return false;
    thread->hit = (struct breakpoint_hit){*site, address, frame->sp, frame->flags, time, 0};
    frame->pc = address;
    bool is_past =
        !space->tracer->withdrawn && breakpoints_pass(&space->breakpoints, &thread->hit, frame);
    arch_write_trap_frame(thread->pairing.tid, frame);
    if (is_past)
        count_breakpoint_hit(thread);
    return true;
}

bool probed_thread_claims(struct probed_thread *thread, const siginfo_t *info, int64_t time)
{
    if (thread->space->tracer->uses_uprobes) {
        if (!uprobe_raised(&thread->uprobes, info))
            return false;
        thread->space->stale = true;
        probed_space_refresh(thread->space);
        return true;
    }
    struct trap_frame frame;
    bool is_breakpoint = is_breakpoint_signal(thread, info);
    thread->trap_queued = false;
    if (!(is_breakpoint || thread->hit.slot) || !arch_read_trap_frame(thread->pairing.tid, &frame))
        return false;
    return thread->hit.slot ? claim_step(thread, info, &frame)
                            : claim_breakpoint(thread, &frame, time);
}

bool probed_thread_is_stepping(const struct probed_thread *thread)
{
    return thread->hit.slot != 0;
}

bool probed_thread_can_trap(const struct probed_thread *thread)
{
    return !thread->space->tracer->uses_uprobes;
}

bool probed_thread_has_trap_queued(struct probed_thread *thread)
{
    siginfo_t queued[QUEUED_SIGNALS_AT_ONCE];
    struct __ptrace_peeksiginfo_args range = {.nr = QUEUED_SIGNALS_AT_ONCE};
    thread->trap_queued = false;
    for (long count = range.nr; probed_thread_can_trap(thread) && count == range.nr;) {
        count = ptrace(PTRACE_PEEKSIGINFO, thread->pairing.tid, &range, queued);
        range.off += QUEUED_SIGNALS_AT_ONCE;
        for (long i = 0; i < count; i++)
            thread->trap_queued |= is_breakpoint_signal(thread, &queued[i]);
    }
    return thread->trap_queued;
}

bool probed_thread_owes_trap(const struct probed_thread *thread)
{
    return thread->trap_queued || probed_thread_is_stepping(thread);
}
