/* A sampled stack with Go's own names, continued on the goroutine's stack where the thread has left
 * that for the runtime's work or for C. */
#include "sampler/inspect/runtime/go/process.h"

#include <sys/param.h>

enum { FRAME_SEARCHED = 1024, STACK_WINDOW = 64 << 10, KEPT_STACK_LIMIT = 256 << 10 };

struct weaver {
    struct go_process *go;
    const struct runtime_sample *sample;
    const struct machine_info *machine;
    struct runtime_stack *out;
    struct go_thread *thread;
    bool is_still; /* the target may yet show the thread as its snapshot does */
    size_t switch_index;
    uint64_t outermost_sp; /* if the native stack ends before that */
    bool has_go, has_own_code, has_main;
};

void go_forget_threads(struct go_process *go, bool all)
{
    struct go_thread *thread, *next;
    HASH_ITER(hh, go->threads, thread, next) {
        struct run_mark mark;
        if (!all && target_read_run_mark(go->host->target, thread->tid, &mark))
            continue;
        HASH_DEL(go->threads, thread);
        buffer_deinit(&thread->stack);
        free(thread);
    }
}

static struct go_thread *find_thread(struct go_process *go, pid_t tid)
{
    struct go_thread *thread;
    HASH_FIND_INT(go->threads, &tid, thread);
    if (!thread) {
        if (HASH_COUNT(go->threads) >= go->threads_until_sweep) {
            go_forget_threads(go, false);
            go->threads_until_sweep = 2 * HASH_COUNT(go->threads) + 256;
        }
        thread = mem_zalloc(1, sizeof *thread);
        thread->tid = tid;
        HASH_ADD_INT(go->threads, tid, thread);
    }
    return thread;
}

static void add_site(struct weaver *weaver, const struct go_site *site)
{
    weaver->has_go = true;
    weaver->has_main |= site->frame.start == weaver->go->code.main;
    weaver->has_own_code |= !site->is_runtime;
    go_site_append(site, &weaver->out->frames);
}

static bool take_copy(struct go_stack *stack, const struct snapshot *snapshot, uint64_t address)
{
    for (size_t i = 0; i < snapshot->copy_count; i++) {
        const struct stack_copy *copy = &snapshot->copies[i];
        stack->address = copy->address;
        stack->bytes = copy->bytes;
        stack->size = copy->size;
        if (go_stack_has(stack, address, 2 * (size_t)GO_WORD))
            return true;
    }
    return false;
}

static void take_live(struct go_process *go, uint64_t address, size_t size)
{
    char *bytes = buffer_reserve(&go->stack_bytes, size);
    go->stack.address = address;
    go->stack.bytes = (const uint8_t *)bytes;
    go->stack.size = target_read_memory(go->host->target, address, bytes, size);
}

/* Keeps what go->stack has from the place up to `end`. */
static void keep_stack(struct weaver *weaver, struct go_place place, uint64_t end)
{
    uint64_t sp = place.sp;
    const struct go_stack *stack = &weaver->go->stack;
    struct go_thread *thread = weaver->thread;
    if (!go_stack_has(stack, sp, GO_WORD) || end <= sp)
        return;
    thread->place = place;
    size_t offset = sp - stack->address;
    buffer_append(&thread->stack, stack->bytes + offset,
                  MIN(MIN(end - sp, stack->size - offset), KEPT_STACK_LIMIT));
}

/* Adds the frames of go->stack, if they lead to the goroutine's start or as far as can be seen. */
static bool add_goroutine(struct weaver *weaver, struct go_place place, bool must_be_whole)
{
    struct go_stack *stack = &weaver->go->stack;
    go_stack_walk(stack, &weaver->go->code, place);
    if (stack->end == STACK_END_NO_RULES || (must_be_whole && stack->end == STACK_END_COPY_CUT))
        return false;
    ARRAY_FOR_EACH(frame, &stack->frames)
        add_site(weaver, frame->site);
    weaver->out->end = stack->end;
    if (stack->frames.count)
        keep_stack(weaver, place, stack->frames.items[stack->frames.count - 1].sp);
    return true;
}

static bool calls(const struct go_code *code, uint64_t return_address, const struct go_site *site)
{
    struct go_frame callee;
    return go_callee_before(code, return_address, &callee) && callee.start == site->frame.start;
}

/* The caller of a switch whose own stack pointer is this, in go->stack. */
static struct go_place caller_of(const struct go_process *go, const struct go_site *from,
                                 uint64_t sp)
{
    uint64_t top = sp + (uint64_t)from->frame.size;
    bool is_linked = go->code.machine->link_register;
    return (struct go_place){.pc = go_stack_word(&go->stack, is_linked ? sp : top),
                             .sp = is_linked ? top : top + GO_WORD,
                             .is_return = true};
}

/* With a link register, a switch may load another frame pointer, which leads anywhere. */
static bool may_be_caller(struct go_code *code, uint64_t return_address, const struct go_site *from)
{
    return code->machine->link_register ? calls(code, return_address, from)
                                        : go_site_at(code, return_address, true) != NULL;
}

/* Its pc is 0 if there is none. On x86 before Go 1.21 a switch has no frame, and the frame pointer
 * is still that of its caller. */
static struct go_place find_caller(struct go_process *go, const struct go_site *from, uint64_t link)
{
    bool is_linked = go->code.machine->link_register;
    if (from->frame.size) {
        struct go_place place =
            caller_of(go, from, link + GO_WORD - (is_linked ? 0 : (uint64_t)from->frame.size));
        return may_be_caller(&go->code, place.pc, from) ? place : (struct go_place){0};
    }
    for (uint64_t size = GO_WORD; !is_linked && size < FRAME_SEARCHED; size += GO_WORD) {
        struct go_place place = caller_of(go, from, link - size);
        if (calls(&go->code, place.pc, from)) {
            const struct go_site *caller = go_site_at(&go->code, place.pc, true);
            if (caller && (uint64_t)caller->frame.size == size)
                return place;
        }
    }
    return (struct go_place){0};
}

static bool cross_by_link(struct weaver *weaver, const struct go_site *from, uint64_t link,
                          bool must_be_whole)
{
    struct go_place place = find_caller(weaver->go, from, link);
    return place.pc && add_goroutine(weaver, place, must_be_whole);
}

/* The chain has no entry for a function that has called one with no frame. */
static void add_skipped(struct weaver *weaver, const struct go_site *last, uint64_t return_address)
{
    struct go_code *code = &weaver->go->code;
    struct go_frame callee;
    if (last->frame.size || !go_callee_before(code, return_address, &callee) ||
        callee.start == last->frame.start)
        return;
    CLEANUP_ARRAY struct go_calls found = {0};
    go_list_calls(code, &callee, &found);
    uint64_t only = 0;
    size_t count = 0;
    ARRAY_FOR_EACH(call, &found) {
        if (call->callee == last->frame.function && !count++)
            only = call->address;
    }
    const struct go_site *site =
        go_site_at(code, (count == 1 ? only : callee.start) + code->bias, false);
    if (site)
        add_site(weaver, site);
}

/* By the return addresses that the kernel read along with the sample. */
static bool cross_by_chain(struct weaver *weaver, const struct go_site *from, uint64_t pc)
{
    const struct snapshot *snapshot = weaver->sample->snapshot;
    size_t next = 0;
    while (next < snapshot->frame_chain_length && snapshot->frame_chain[next++] != pc)
        continue;
    /* Code with no frame of its own is left out, and so the chain may start past the switch. */
    if (next == snapshot->frame_chain_length) {
        const struct registers *at_switch = &weaver->sample->registers[weaver->switch_index];
        unsigned fp = weaver->machine->fp;
        next = 1;
        for (uint64_t link = snapshot->registers.value[fp]; link != at_switch->value[fp]; next++) {
            if (next >= snapshot->frame_chain_length ||
                !snapshot_read(snapshot, link, &link, sizeof link))
                return false;
        }
    }
    const struct go_site *last = from, *site;
    for (; next < snapshot->frame_chain_length && !last->frame.is_outermost; next++, last = site) {
        site = go_site_at(&weaver->go->code, snapshot->frame_chain[next], !last->interrupts_caller);
        if (!site ||
            (last == from && !may_be_caller(&weaver->go->code, snapshot->frame_chain[next], from)))
            break;
        if (last == from)
            add_skipped(weaver, last, snapshot->frame_chain[next]);
        add_site(weaver, site);
    }
    if (last != from)
        weaver->out->end = last->frame.is_outermost ? STACK_WHOLE : STACK_END_COPY_CUT;
    return last != from;
}

/* A call into C has saved the goroutine, and the depth of its stack, just above the C frames. */
static uint64_t find_saved_stack_pointer(struct weaver *weaver, uint64_t sp)
{
    enum { SLOTS_SEARCHED = 8, DEPTH_LIMIT = 1 << 30 };
    struct go_process *go = weaver->go;
    for (uint64_t i = 0; i < SLOTS_SEARCHED; i++) {
        uint64_t saved[2], bounds[2];
        if (!snapshot_read(weaver->sample->snapshot, sp + i * GO_WORD, saved, sizeof saved) &&
            !(weaver->is_still && target_read_memory(go->host->target, sp + i * GO_WORD, saved,
                                                     sizeof saved) == sizeof saved))
            break;
        unsigned first = go->code.machine->saved_goroutine_word;
        uint64_t goroutine = saved[first], depth = saved[!first];
        if (depth && depth < DEPTH_LIMIT && goroutine > DEPTH_LIMIT &&
            target_read_memory(go->host->target, goroutine, bounds, sizeof bounds) ==
                sizeof bounds &&
            bounds[0] < bounds[1] && bounds[1] - bounds[0] <= DEPTH_LIMIT &&
            (bounds[1] - bounds[0]) % 2048 == 0 && depth < bounds[1] - bounds[0]) {
            take_live(go, bounds[1] - depth, MIN(depth, 16 * (size_t)STACK_WINDOW));
            return bounds[1] - depth;
        }
    }
    return 0;
}

static bool calls_c(const struct go_site *site)
{
    return strcmp(site->frame.function, "runtime.asmcgocall") == 0;
}

static bool cross_live(struct weaver *weaver, const struct go_site *from,
                       const struct registers *registers)
{
    struct go_process *go = weaver->go;
    if (calls_c(from)) {
        uint64_t sp = find_saved_stack_pointer(weaver, registers->value[weaver->machine->sp]);
        struct go_place place = caller_of(go, from, sp);
        return sp && calls(&go->code, place.pc, from) && add_goroutine(weaver, place, true);
    }
    if (!weaver->is_still || !registers_has(registers, weaver->machine->fp))
        return false;
    uint64_t link = registers->value[weaver->machine->fp];
    take_live(go, link - FRAME_SEARCHED, STACK_WINDOW);
    return cross_by_link(weaver, from, link, true);
}

/* The ELF address of the C function that the kept stack is calling; it is the first argument. */
static uint64_t called_function(const struct weaver *weaver)
{
    const struct buffer *stack = &weaver->thread->stack;
    size_t offset = weaver->go->code.machine->link_register ? GO_WORD : 0;
    return stack->length < offset + GO_WORD
               ? 0
               : go_word_in((const uint8_t *)stack->data + offset) - weaver->go->code.bias;
}

/* Where a function ends by jumping to; 0 if it does not. */
static uint64_t final_jump(const struct go_code *code, uint64_t function)
{
    uint64_t start, end;
    size_t size;
    const uint8_t *bytes = image_bytes_at(code->image, function, &size);
    if (!bytes || !image_function_bounds(code->image, function, &start, &end) ||
        end - function > size)
        return 0;
    return code->machine->final_jump_target(bytes, end - function, end);
}

static bool calls_sampled_code(const struct weaver *weaver)
{
    const struct go_code *code = &weaver->go->code;
    if (!weaver->switch_index)
        return false;
    uint64_t outermost = weaver->sample->native.frames[weaver->switch_index - 1].address;
    uint64_t called = called_function(weaver), start, end;
    return image_function_bounds(code->image, outermost - code->bias, &start, &end) &&
           (start == called || start == final_jump(code, called));
}

/* The thread has run on, so its goroutine may be in a later call. That does no harm if this C code
 * has only ever been found under these frames, at this depth. */
static bool is_usual_caller(struct weaver *weaver, size_t first_frame)
{
    enum { SIGHTINGS_NEEDED = 8, CALLEE_LIMIT = 1 << 16 };
    struct go_process *go = weaver->go;
    const struct frame_array *frames = &weaver->out->frames;
    const uint64_t key[] = {called_function(weaver), weaver->thread->stack.length};
    uint64_t hash = 0;
    for (size_t i = first_frame; i < frames->count; i++)
        hash = hash * 1000003 + frames->items[i].address;
    if (go->c_callers.count == CALLEE_LIMIT)
        return false;
    bool added;
    uint32_t id = intern(&go->c_caller_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&go->c_callers, (struct c_caller){.hash = hash});
    struct c_caller *caller = &go->c_callers.items[id];
    caller->varies |= caller->hash != hash;
    return ++caller->sightings >= SIGHTINGS_NEEDED && !caller->varies;
}

/* Where nothing leads on, the thread's own stack is whole as it is. */
static void cross_switch(struct weaver *weaver, const struct go_site *from)
{
    const struct runtime_sample *sample = weaver->sample;
    const struct registers *registers = &sample->registers[weaver->switch_index];
    uint64_t link = registers->value[weaver->machine->fp];
    weaver->out->end = STACK_WHOLE;
    if (registers_has(registers, weaver->machine->fp) && !sample->snapshot->blocked &&
        ((take_copy(&weaver->go->stack, sample->snapshot, link) &&
          cross_by_link(weaver, from, link, false)) ||
         cross_by_chain(weaver, from, registers->value[weaver->machine->pc])))
        return;
    struct frame_array *frames = &weaver->out->frames;
    size_t before = frames->count;
    if (!cross_live(weaver, from, registers) ||
        runtime_thread_is_unmoved(weaver->go->host, sample->snapshot))
        return;
    if (calls_c(from) && frames->count > before && calls_sampled_code(weaver) &&
        is_usual_caller(weaver, before)) {
        /* Only a native frame can be marked as a guess. */
        frames->items[before] = (struct stack_frame){weaver->thread->place.pc, FRAME_GUESSED};
        return;
    }
    frames->count = before;
    weaver->out->end = STACK_WHOLE;
    weaver->thread->place.sp = 0;
}

static void keep_native_stack(struct weaver *weaver, size_t first)
{
    const struct runtime_sample *sample = weaver->sample;
    const struct registers *registers = sample->registers;
    uint64_t sp = registers[first].value[weaver->machine->sp];
    uint64_t end = weaver->outermost_sp
                       ?: registers[sample->native.frame_count - 1].value[weaver->machine->sp];
    unsigned link = weaver->go->code.machine->link_register;
    bool is_return = first && !(sample->native.frames[first].flags & FRAME_INTERRUPTED);
    const struct go_place place = {
        sample->native.frames[first].address, sp,
        link && registers_has(&registers[first], link) ? registers[first].value[link] : 0,
        is_return};
    if (take_copy(&weaver->go->stack, sample->snapshot, sp))
        keep_stack(weaver, place, end);
}

/* Go's view of a call from C: the goroutine's earlier frames lie just above. */
static void cross_callback(struct weaver *weaver, size_t index)
{
    const struct runtime_sample *sample = weaver->sample;
    struct go_stack *stack = &weaver->go->stack;
    uint64_t sp = sample->registers[index].value[weaver->machine->sp];
    if (weaver->is_still)
        take_live(weaver->go, sp, STACK_WINDOW);
    else if (!take_copy(stack, sample->snapshot, sp))
        return;
    go_stack_walk(stack, &weaver->go->code,
                  (struct go_place){sample->native.frames[index].address, sp, .is_return = true});
    if (stack->end != STACK_WHOLE ||
        (weaver->is_still && !runtime_thread_is_unmoved(weaver->go->host, sample->snapshot)))
        return;
    for (size_t i = 1; i < stack->frames.count; i++) {
        add_site(weaver, stack->frames.items[i].site);
        weaver->outermost_sp = stack->frames.items[i].sp;
    }
}

static bool goes_on(const struct weaver *weaver, const struct go_site *site, size_t next)
{
    const struct call_stack *native = &weaver->sample->native;
    return next < native->frame_count && !(native->frames[next].flags & FRAME_GUESSED) &&
           (!site->leaves_goroutine || !weaver->go->code.machine->link_register ||
            calls(&weaver->go->code, native->frames[next].address, site));
}

static void weave(struct weaver *weaver)
{
    const struct call_stack *native = &weaver->sample->native;
    struct runtime_stack *out = weaver->out;
    size_t first_on_stack = SIZE_MAX;
    bool has_crossed = false;
    out->end = native->end;
    for (size_t i = 0; i < native->frame_count; i++) {
        struct stack_frame frame = native->frames[i];
        bool is_return = i && !(frame.flags & FRAME_INTERRUPTED);
        const struct go_site *site = go_site_at(&weaver->go->code, frame.address, is_return);
        /* A guess stays a native frame, which can be marked as one. */
        bool is_named = site && !(frame.flags & FRAME_GUESSED);
        frame.flags |= has_crossed || is_named ? FRAME_HIDDEN : 0;
        ARRAY_PUSH(&out->frames, frame);
        if (has_crossed || !is_named) {
            first_on_stack = SIZE_MAX; /* those so far may be a signal handler's */
            continue;
        }
        add_site(weaver, site);
        first_on_stack = MIN(first_on_stack, i);
        if (!weaver->go->code.machine || goes_on(weaver, site, i + 1))
            continue;
        weaver->switch_index = i;
        has_crossed = site->leaves_goroutine;
        if (site->leaves_goroutine)
            cross_switch(weaver, site);
        else if (site->is_callback && is_return)
            cross_callback(weaver, i);
    }
    if (weaver->go->code.machine && first_on_stack != SIZE_MAX && !weaver->thread->place.sp &&
        !weaver->sample->snapshot->blocked)
        keep_native_stack(weaver, first_on_stack);
}

void go_read_sample(struct go_process *go, const struct runtime_sample *sample,
                    struct runtime_stack *out)
{
    const struct snapshot *snapshot = sample->snapshot;
    struct go_thread *thread = find_thread(go, snapshot->tid);
    struct weaver weaver = {.go = go,
                            .sample = sample,
                            .machine = machine_info(snapshot->machine),
                            .out = out,
                            .thread = thread,
                            .is_still = snapshot->blocked || go->host->target->is_one_instant};
    thread->time = snapshot->time;
    thread->registers = snapshot->registers;
    thread->place.sp = thread->stack.length = 0;
    weave(&weaver);
    thread->is_idle = weaver.has_go && !weaver.has_own_code && weaver.is_still &&
                      snapshot->state != 'R' && sample->native.end == STACK_WHOLE;
    thread->runs_lesser_goroutine = weaver.has_own_code && !weaver.has_main;
    thread->has_run_program |= weaver.has_own_code;
    out->describes_thread = weaver.has_go;
    out->internal = !thread->has_run_program;
}
