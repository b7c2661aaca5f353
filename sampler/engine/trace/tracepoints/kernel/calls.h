/* The entry and the return of a syscall. */
#pragma once

#include "sampler/engine/trace/tracepoints/kernel/arguments.h"

static __always_inline bool is_x86(void)
{
    return bpf_core_field_exists(((struct pt_regs___x86 *)0)->orig_ax);
}

static __always_inline enum call_mode mode_of(void *registers)
{
    struct task_struct___x86 *task = (void *)bpf_get_current_task_btf();
    if (is_x86())
        return task->thread_info.status & TS_COMPAT ? MODE_COMPAT : MODE_NATIVE;
    return ((struct pt_regs___arm64 *)registers)->pstate & PSR_MODE32_BIT ? MODE_COMPAT
                                                                          : MODE_NATIVE;
}

static __always_inline int32_t number_of(void *registers)
{
    return is_x86() ? (int32_t)((struct pt_regs___x86 *)registers)->orig_ax
                    : ((struct pt_regs___arm64 *)registers)->syscallno;
}

static __always_inline uint64_t plan_index(int32_t number)
{
    uint64_t index = (uint32_t)number;
    PIN(index);
    return index < FIRST_CARRIED_PLAN ? index : number == -1 ? FORGOTTEN_PLAN : UNKNOWN_PLAN;
}

static __always_inline const volatile struct call_plan *plan_at(uint64_t mode, uint64_t index)
{
    PIN(mode);
    PIN(index);
    return &settings.plans[mode % MODE_COUNT][index % PLAN_COUNT];
}

static __always_inline bool is_filtered(void)
{
    return settings.slower_than || settings.keeps_failed;
}

static __always_inline void read_registers(struct draft *draft)
{
    bpf_probe_read_kernel(draft->registers, settings.register_bytes % sizeof draft->registers,
                          (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

static __always_inline uint64_t register_at(const struct draft *draft, uint64_t place)
{
    uint64_t value = draft->registers[place % REGISTER_WORD_LIMIT];
    return draft->word_size == sizeof value ? value : (uint32_t)value;
}

static __always_inline void set_mode(struct draft *draft, enum call_mode mode)
{
    draft->event.mode = (uint8_t)mode;
    draft->word_size = mode == MODE_COMPAT ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* A thread's own stack ends below its thread pointer, or where the process's first stack begins. */
SEPARATE copy_stack(struct draft *draft)
{
    enum { OWN_STACK_REACH = 8 << 20, OWN_STACK_LIMIT = 128 << 10, OTHER_STACK_LIMIT = 32 << 10 };
    if (!draft)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    bpf_probe_read_kernel(piece_begin(draft) + 1, settings.register_bytes % sizeof draft->registers,
                          draft->registers);
    piece_end(draft, PIECE_REGISTERS, 0, settings.register_bytes);
    uint64_t sp = register_at(draft, settings.places[draft->event.mode % MODE_COUNT].sp);
    uint64_t thread_pointer = is_x86() ? ((struct task_struct___x86 *)task)->thread.fsbase
                                       : ((struct task_struct___arm64 *)task)->thread.uw.tp_value;
    uint64_t depth = smaller(thread_pointer - sp, task->mm->start_stack + 64 - sp);
    draft->memory_kind = PIECE_STACK;
    copy_bytes(draft, sp,
               depth < OWN_STACK_REACH ? smaller(depth, OWN_STACK_LIMIT) : OTHER_STACK_LIMIT);
    draft->memory_kind = PIECE_MEMORY;
    return 0;
}

enum copy_moment { AT_ENTRY, AFTER_ENTRY, AT_RETURN };

/* Returns whether it met an absent page. */
SEPARATE copy_step(struct draft *draft, uint64_t plan, uint64_t index, uint32_t moment)
{
    if (!draft || index >= CALL_ARGUMENT_COUNT)
        return false;
    const volatile struct copy_step *step = &plan_at(draft->event.mode, plan)->steps[index];
    if (!step->form || step->is_output != (moment == AT_RETURN) ||
        (moment == AFTER_ENTRY && !step->is_lasting))
        return false;
    uint64_t value = draft->arguments[index], next = draft->arguments[index + 1];
    /* As in nanosleep(&time, &time), which has written over what it was given. */
    if (moment == AFTER_ENTRY && step->form == COPY_BYTES && value == next)
        return false;
    draft->met_absent_page = false;
    copy_argument(draft, step->form, step->size, value, next);
    return draft->met_absent_page;
}

/* Returns the plan of the call that socketcall carries, and takes its arguments. */
SEPARATE unwrap_socketcall(struct draft *draft, int plan)
{
    if (!draft || draft->arguments[0] >= CARRIED_PLAN_COUNT)
        return plan;
    int carried = FIRST_CARRIED_PLAN + (int)draft->arguments[0];
    uint64_t words = draft->arguments[1],
             count = plan_at(MODE_COMPAT, (uint64_t)carried)->carried_count;
    draft->met_absent_page = false;
    copy_bytes(draft, words, count * sizeof(uint32_t));
    if (!count || draft->met_absent_page)
        return plan;
    for (uint64_t i = 0; i < CALL_ARGUMENT_COUNT; i++)
        draft->arguments[i] = i < count ? (uint32_t)read_int(words + i * sizeof(uint32_t)) : 0;
    return carried;
}

/* Drafts an entry, and notes in the thread what its return needs. False if it is not wanted. */
SEPARATE draft_entry(struct draft *draft, struct followed_thread *thread, uint32_t mode,
                     int32_t number, uint32_t moment)
{
    uint64_t index = plan_index(number);
    const volatile struct call_plan *plan = plan_at(mode, index);
    if (!draft || !thread || !(plan->is_wanted || plan->multiplexes))
        return false;
    draft_begin(draft, thread, EVENT_ENTRY);
    set_mode(draft, mode);
    read_registers(draft);
    const volatile struct register_places *places = &settings.places[mode % MODE_COUNT];
    for (int i = 0; i < CALL_ARGUMENT_COUNT; i++)
        draft->event.entry.arguments[i] = draft->arguments[i] =
            register_at(draft, places->arguments[i]);
    if (plan->multiplexes) {
        index = (uint32_t)unwrap_socketcall(draft, (int)index);
        plan = plan_at(mode, index);
        if (!plan->is_wanted)
            return false;
    }
    draft->event.entry.number = number;
    draft->event.sequence++;
    draft->result = -1;
    int unread = 0;
    for (uint32_t i = 0; i < CALL_ARGUMENT_COUNT; i++)
        unread |= (copy_step(draft, index, i, moment) & 1) << i;
    /* With a filter, only a call that is kept pays for its stack, unless it is gone by then. */
    if (settings.takes_stacks && (!is_filtered() || plan->execs))
        copy_stack(draft);

    draft->event.time = now();
    thread->entry = draft->event;
    thread->plan = (uint16_t)index;
    thread->unread_arguments = (uint8_t)unread;
    if (index >= FIRST_CARRIED_PLAN)
        __builtin_memcpy(thread->carried, draft->arguments, sizeof thread->carried);
    return true;
}

static __always_inline bool is_in_call(const struct followed_thread *thread)
{
    return thread->phase == CALL_HELD || thread->phase == CALL_SENT;
}

static __always_inline void send_held_entry(struct followed_thread *thread)
{
    uint64_t size = thread->held_size;
    PIN(size);
    if (thread->phase != CALL_HELD || size > HELD_LIMIT)
        return;
    thread->phase = CALL_SENT;
    if (send_in_bulk(&thread->entry, sizeof thread->entry + size))
        return;
    thread->phase = CALL_DROPPED;
    __sync_fetch_and_add(&state.lost_calls, 1);
}

SEC("tp_btf/sys_enter")
int on_entry(uint64_t *context)
{
    int32_t number = (int32_t)context[1];
    if (!settings.watches_entry[plan_index(number)])
        return 0;
    struct followed_thread *thread = find_thread(bpf_get_current_task());
    struct draft *draft = thread ? find_draft(FOR_ENTRY) : NULL;
    if (!draft)
        return 0;
    if (is_in_call(thread))
        __sync_fetch_and_add(&state.lost_calls, 1);
    thread->phase = CALL_OUTSIDE;
    brake();
    if (!draft_entry(draft, thread, mode_of((void *)context[0]), number, AT_ENTRY))
        return 0;
    uint64_t length = draft->length;
    PIN(length);
    if (is_filtered() && !draft->event.earlier_parts && length <= HELD_LIMIT) {
        bpf_probe_read_kernel(thread->held, (uint32_t)length, draft->pieces);
        thread->held_size = (uint32_t)length;
        thread->phase = CALL_HELD;
    } else {
        thread->phase = send_call(draft) ? CALL_SENT : CALL_DROPPED;
    }
    return 0;
}

static __always_inline bool is_error(int64_t result)
{
    return result < 0 && result >= -MAX_ERRNO;
}

/* The kernel shows no entry of a call that seccomp refuses, nor of one that began before us. */
static __always_inline void send_late_entry(struct draft *draft, struct followed_thread *thread,
                                            void *registers, int64_t result)
{
    enum call_mode mode = mode_of(registers);
    int32_t number = number_of(registers);
    struct task_struct *task = bpf_get_current_task_btf();
    bool is_refused = bpf_core_field_exists(task->seccomp.mode) && task->seccomp.mode;
    bool may_be_under_way = thread->phase == CALL_UNKNOWN;
    bool is_new_child = !result && plan_at(mode, plan_index(number))->spawns;
    if (number == -1 || is_new_child || !draft_entry(draft, thread, mode, number, AFTER_ENTRY))
        return;
    thread->phase = CALL_DROPPED;
    draft->event.entry.is_late = true;
    draft->event.entry.may_be_under_way = may_be_under_way && !(is_refused && is_error(result));
    if (!may_be_under_way && !is_refused)
        __sync_fetch_and_add(&state.lost_calls, 1);
    else if (send_call(draft))
        thread->phase = CALL_SENT;
}

SEPARATE send_return(struct draft *draft, struct followed_thread *thread, int64_t result,
                     int64_t time)
{
    if (!draft || !thread)
        return 0;
    uint64_t index = thread->plan;
    const volatile struct call_plan *plan = plan_at(thread->entry.mode, index);
    draft_begin(draft, thread, EVENT_RETURN);
    set_mode(draft, thread->entry.mode);
    draft->event.time = time;
    draft->event.leaving.result = result;
    draft->event.leaving.is_killed =
        bpf_get_current_task_btf()->pending.signal.sig[0] >> (SIGKILL - 1) & 1;
    __builtin_memcpy(draft->arguments,
                     index >= FIRST_CARRIED_PLAN ? thread->carried : thread->entry.entry.arguments,
                     sizeof thread->carried);

    if (thread->unread_arguments && !(plan->execs && !result)) {
        draft->memory_kind = PIECE_REREAD;
        draft->result = -1;
        for (uint32_t i = 0; i < CALL_ARGUMENT_COUNT; i++) {
            if (thread->unread_arguments >> i & 1)
                copy_step(draft, index, i, AFTER_ENTRY);
        }
        draft->memory_kind = PIECE_MEMORY;
    }
    if (plan->has_outputs && !is_error(result)) {
        draft->result = result;
        for (uint32_t i = 0; i < CALL_ARGUMENT_COUNT; i++)
            copy_step(draft, index, i, AT_RETURN);
        if (plan->steps[RESULT_STEP].form == COPY_DESCRIPTOR)
            copy_descriptor(draft, (int)result);
    }
    if (settings.takes_stacks && is_filtered() && !plan->execs && !plan->moves_stack) {
        read_registers(draft);
        copy_stack(draft);
    }
    send_call(draft);
    return 0;
}

static __always_inline void send_new_code(struct draft *draft, const struct followed_thread *thread,
                                          void *registers, int64_t result)
{
    enum { ADDRESS, PROTECTION = 2 };
    enum call_mode mode = mode_of(registers);
    const volatile struct call_plan *plan = plan_at(mode, plan_index(number_of(registers)));
    if (!(plan->maps_code || plan->protects_code) || is_error(result))
        return;
    const volatile uint8_t *places = settings.places[mode].arguments;
    draft_begin(draft, thread, EVENT_MAPPING);
    set_mode(draft, mode);
    read_registers(draft);
    if (!(register_at(draft, places[PROTECTION]) & PROT_EXEC))
        return;
    draft->event.time = now();
    copy_mapping(draft, plan->maps_code ? (uint64_t)result : register_at(draft, places[ADDRESS]));
    send_at_once(draft);
}

SEC("tp_btf/sys_exit")
int on_return(uint64_t *context)
{
    void *registers = (void *)context[0];
    if (!settings.watches_exit[plan_index(number_of(registers))])
        return 0;
    struct followed_thread *thread = find_thread(bpf_get_current_task());
    struct draft *draft = thread ? find_draft(FOR_RETURN) : NULL;
    if (!draft)
        return 0;
    int64_t result = (int64_t)context[1];
    if (mode_of(registers) == MODE_COMPAT && is_error((int32_t)result))
        result = (int32_t)result;
    if (thread->phase == CALL_UNKNOWN || thread->phase == CALL_OUTSIDE)
        send_late_entry(draft, thread, registers, result);

    int64_t time = is_in_call(thread) ? now() : 0;
    if ((settings.keeps_failed && is_error(result)) ||
        (settings.slower_than && time - thread->entry.time >= settings.slower_than))
        send_held_entry(thread);
    if (thread->phase == CALL_SENT)
        send_return(draft, thread, result, time);
    if (thread->phase != CALL_UNKNOWN)
        thread->phase = CALL_OUTSIDE;
    if (settings.takes_stacks)
        send_new_code(draft, thread, registers, result);
    return 0;
}
