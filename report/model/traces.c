#include "report/model/builder_parts.h"

#include "format/reader.h"

static struct error *add_syscall_stack(struct builder *builder,
                                       const struct syscall_stack_record *record,
                                       struct record_place *place)
{
    TRY(tasks_thread(builder, record->pid, record->tid, 0, place));
    place->stack = code_space_stack(&builder->processes.items[place->process].space, &builder->code,
                                    &record->stack);
    builder->threads.items[place->thread].syscall_stack = place->stack;
    return NULL;
}

static struct error *add_syscall_frame(struct builder *builder,
                                       const struct syscall_frame_record *record,
                                       struct record_place *place)
{
    TRY(tasks_thread(builder, record->pid, record->tid, 0, place));
    stack_entries *entries = &builder->threads.items[place->thread].named_frames;
    if (entries->count >= STACK_FRAME_LIMIT)
        return error_create("more than %d frames in a stack", STACK_FRAME_LIMIT);
    struct frame_catalog *catalog = &builder->catalog;
    uint32_t module = record->module
                          ? catalog_module(catalog, MODULE_FILE, record->module, "", 0, 0)
                          : catalog_module(catalog, MODULE_UNKNOWN, "[unknown]", "", 0, 0);
    const struct named_frame frame = {.function = builder_string(builder, record->function),
                                      .function_address = record->offset};
    /* An offset is not an ELF address, so it must not pass for a resolved location. */
    uint64_t variant = (uintptr_t)frame.function | 2;
    ARRAY_PUSH(entries,
               (struct stack_entry){
                   catalog_location(catalog, module, record->offset, variant, &frame, 1), 0});
    return NULL;
}

static uint32_t take_syscall_stack(struct builder *builder, uint32_t index)
{
    struct thread_state *thread = &builder->threads.items[index];
    uint32_t stack = thread->named_frames.count
                         ? catalog_stack(&builder->catalog, &thread->named_frames, STACK_WHOLE)
                         : thread->syscall_stack;
    thread->named_frames.count = 0;
    thread->syscall_stack = PROFILE_NONE;
    return stack;
}

/* What syscalls, signals and calls have in common. */
struct traced_event {
    int64_t time, duration;
    pid_t pid, tid;
    const char *name;
    uint64_t *counter; /* may be NULL */
};

static struct error *add_traced_event(struct builder *builder, enum record_kind kind,
                                      struct traced_event event, struct record_place *place,
                                      bool *passes)
{
    builder_see_time(builder, event.time, event.duration);
    /* The stack belongs to the thread as it was at entry, before any exec. */
    uint32_t entered = tasks_find_thread(builder, event.tid);
    if (kind == RECORD_SYSCALL && entered != PROFILE_NONE)
        place->stack = take_syscall_stack(builder, entered);
    TRY(tasks_thread(builder, event.pid, event.tid, event.time, place));
    int64_t end = event.duration > 0 ? event.time + event.duration : event.time;
    *passes = builder->threads.items[place->thread].passes && end >= builder->recording.from &&
              event.time <= builder->recording.to &&
              filter_passes_names(&builder->filter, place->stack, event.name);
    if (event.counter)
        *event.counter += *passes;
    return NULL;
}

/* Such as a child's return from clone, which is no call of its own. */
static bool is_lone_return(const struct syscall_record *syscall)
{
    return syscall->under_way && !syscall->unfinished && syscall->duration < 0;
}

struct error *traces_add(struct builder *builder, const struct record *record,
                         struct record_place *place, bool *passes)
{
    struct profile *profile = builder->profile;
    const struct syscall_record *syscall = &record->syscall;
    const struct signal_record *signal = &record->signal;
    const struct call_record *call = &record->call;
    struct traced_event event;
    switch (record->kind) {
    case RECORD_SYSCALL:
        event = (struct traced_event){
            syscall->time, syscall->duration, syscall->pid,
            syscall->tid,  syscall->name,     is_lone_return(syscall) ? NULL : &profile->syscalls};
        break;
    case RECORD_SIGNAL:
        event = (struct traced_event){signal->time,     0, signal->pid, signal->tid, signal->name,
                                      &profile->signals};
        break;
    case RECORD_CALL:
        event = (struct traced_event){call->time, call->duration, call->pid,
                                      call->tid,  call->function, &profile->calls};
        break;
    case RECORD_SYSCALL_STACK:
        return add_syscall_stack(builder, &record->syscall_stack, place);
    case RECORD_SYSCALL_FRAME:
        return add_syscall_frame(builder, &record->syscall_frame, place);
    case RECORD_SPAWN:
        return tasks_add_spawn(builder, &record->spawn, place);
    case RECORD_EXEC:
        return tasks_process(builder, record->exec.pid, &place->process);
    case RECORD_PROBE_COST:
        builder_recording(builder)->probe_cost = (struct probe_cost_record){
            builder_string(builder, record->probe_cost.engine), record->probe_cost.cost};
        return NULL;
    default:
        return NULL;
    }
    return add_traced_event(builder, record->kind, event, place, passes);
}
