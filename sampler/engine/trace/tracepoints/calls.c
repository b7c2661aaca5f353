/* Pairs entries with returns. Both bear their thread's count of calls, so that whatever is lost
 * between them, a return is never taken for that of another call. */
#include "format/syscalls.h"
#include "sampler/engine/host/saved_registers.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/engine/trace/tracepoints/follower.h"

static struct caller caller_of(const struct heard_thread *thread, const struct copies *copies)
{
    return (struct caller){.pid = thread->process->pid,
                           .tid = thread->tid,
                           .copies = copies,
                           .is_recorded = true,
                           .is_before_exec = thread->process->is_before_exec};
}

static struct copies entry_copies(const struct heard_thread *thread, const struct copies *older)
{
    return (struct copies){thread->entry_pieces.data, thread->entry_pieces.length, PIECE_MEMORY,
                           older};
}

static const struct saved_layout *layout_of(const struct event *event)
{
    return arch_saved_layout(event->mode == MODE_COMPAT);
}

/* Pages that follow each other make one copy. */
static void add_stack_copies(struct snapshot *snapshot, const struct copies *copies)
{
    struct copies stack = {copies->pieces, copies->size, PIECE_STACK, NULL};
    uint64_t start = 0, end = 0;
    for (const struct piece *piece = NULL;;) {
        piece = copies_next(copies, piece);
        if (piece && piece->kind != PIECE_STACK)
            continue;
        if (end && (!piece || piece->key != end))
            copies_read(&stack, start, snapshot_add_copy(snapshot, start, end - start)->bytes,
                        end - start);
        if (!piece)
            return;
        start = piece->key == end ? start : piece->key;
        end = piece->key + piece->size;
    }
}

/* NULL if the event has none. */
static struct snapshot *make_stack(const struct heard_thread *thread, const struct copies *copies)
{
    const struct saved_layout *layout = layout_of(&thread->entry);
    const struct machine_info *machine = machine_info(layout->machine);
    const struct piece *saved = copies_find(copies, PIECE_REGISTERS, 0);
    if (!saved || saved->size != layout->word_count * sizeof(uint64_t) ||
        thread->process->is_before_exec)
        return NULL;
    struct snapshot *snapshot = snapshot_create(thread->process->pid, thread->tid, layout->machine);
    snapshot->syscall = thread->entry.entry.number;
    for (unsigned number = 0; number < machine->register_count; number++) {
        uint64_t value = ((const uint64_t *)(saved + 1))[layout->places[number]];
        registers_set(&snapshot->registers, number,
                      machine->word_size == 4 ? (uint32_t)value : value);
    }
    add_stack_copies(snapshot, copies);
    return snapshot;
}

static void take_stack(struct follower *follower, struct heard_thread *thread,
                       const struct copies *copies)
{
    struct snapshot *stack =
        follower->writer.settings->syscall_stacks ? make_stack(thread, copies) : NULL;
    if (stack)
        syscall_record_add_stack(&follower->writer, &thread->call, stack);
}

void follower_decode_entry(struct follower *follower, struct heard_thread *thread,
                           const struct copies *reread)
{
    const struct event *event = &thread->entry;
    if (thread->call.phase == PHASE_INSIDE)
        return;
    struct copies copies = entry_copies(thread, reread);
    struct thread_position position = {.syscall = event->entry.number};
    memcpy(position.arguments, event->entry.arguments, sizeof position.arguments);
    bool is_under_way = event->entry.may_be_under_way;
    syscall_record_begin(&follower->writer, caller_of(thread, &copies), &thread->call,
                         layout_of(event)->machine, &position,
                         is_under_way ? follower->attached : event->time);
    thread->call.under_way = is_under_way;
    copies.older = NULL;
    if (trace_is_filtered(follower->writer.settings))
        take_stack(follower, thread, &copies);
}

static void write_signal(struct follower *follower, const struct heard_thread *thread,
                         const struct event *event)
{
    siginfo_t info = {0};
    memcpy(&info, event->signal.info, sizeof event->signal.info);
    signal_record_write(&follower->writer, caller_of(thread, NULL), &info, event->time);
}

static void close_call(struct follower *follower, struct heard_thread *thread)
{
    thread->has_entry = false;
    thread->entry_pieces.length = 0;
    thread->call.phase = PHASE_OUTSIDE;
    if (thread->has_signal)
        write_signal(follower, thread, &thread->signal);
    thread->has_signal = false;
}

void follower_enter(struct follower *follower, struct heard_thread *thread,
                    const struct event *event, const struct copies *copies)
{
    bool was_found_at_attach = thread->call.phase == PHASE_INSIDE && !thread->has_entry &&
                               event->entry.is_late && event->entry.number == thread->call.number;
    if (!was_found_at_attach)
        close_call(follower, thread);
    thread->has_entry = true;
    thread->entry = *event;
    buffer_append(&thread->entry_pieces, copies->pieces, copies->size);
    /* At once, while the code that it runs through is still mapped. */
    if (!trace_is_filtered(follower->writer.settings)) {
        if (!was_found_at_attach)
            thread->call.entered = event->time;
        take_stack(follower, thread, copies);
    }
}

void follower_return(struct follower *follower, struct heard_thread *thread,
                     const struct event *event, const struct copies *copies)
{
    if (thread->has_entry && thread->entry.sequence == event->sequence) {
        struct traced_syscall *call = &thread->call;
        follower_decode_entry(follower, thread,
                              &(struct copies){copies->pieces, copies->size, PIECE_REREAD, NULL});
        take_stack(follower, thread, copies);
        call->result = event->leaving.result;
        call->left = event->time;
        /* The program never sees the result of a call in which SIGKILL meets it. */
        bool is_cut_off =
            event->leaving.is_killed && !(thread->has_signal && thread->signal.signal.is_fatal);
        struct copies earlier = entry_copies(thread, NULL), all = *copies;
        all.older = &earlier;
        syscall_record_write(&follower->writer, caller_of(thread, &all), call, !is_cut_off);
    }
    close_call(follower, thread);
}

void follower_signal(struct follower *follower, struct heard_thread *thread,
                     const struct event *event)
{
    bool is_in_call = thread->has_entry || thread->call.phase == PHASE_INSIDE;
    if (event->signal.follows_call && is_in_call && !thread->has_signal) {
        thread->has_signal = true;
        thread->signal = *event;
    } else {
        write_signal(follower, thread, event);
    }
}

void follower_abandon(struct follower *follower, struct heard_thread *thread, bool is_in_call,
                      uint32_t sequence, int64_t time)
{
    bool is_open = thread->has_entry ? thread->entry.sequence == sequence
                                     : thread->call.phase == PHASE_INSIDE && !sequence;
    if (is_in_call && is_open) {
        follower_decode_entry(follower, thread, NULL);
        thread->call.left = time;
        struct copies copies = entry_copies(thread, NULL);
        syscall_record_write(&follower->writer, caller_of(thread, &copies), &thread->call, false);
    }
    close_call(follower, thread);
}

static void supply_string(struct heard_thread *thread, uint64_t address, const char *text)
{
    struct copies known = entry_copies(thread, NULL);
    if (copies_read(&known, address, &(char){0}, 1))
        return;
    struct piece piece = {address, PIECE_MEMORY, (uint32_t)strlen(text) + 1};
    buffer_append(&thread->entry_pieces, &piece, sizeof piece);
    buffer_append(&thread->entry_pieces, text, piece.size);
    buffer_append(&thread->entry_pieces, &(uint64_t){0},
                  piece_length(piece.size) - sizeof piece - piece.size);
}

/* An interpreter is given its own words in place of the first, and then the others as they were. */
static void supply_arguments(struct heard_thread *thread, uint64_t list, const struct event *exec,
                             const struct copies *copies)
{
    size_t word_size = machine_info(layout_of(&thread->entry)->machine)->word_size;
    CLEANUP_ARRAY ARRAY(uint64_t) pointers = {0};
    struct copies known = entry_copies(thread, NULL);
    for (uint64_t pointer = 0;; pointer = 0) {
        if (copies_read(&known, list + pointers.count * word_size, &pointer, word_size) < word_size)
            return;
        if (!pointer)
            break;
        ARRAY_PUSH(&pointers, pointer);
    }
    CLEANUP(buffer_deinit) struct buffer words = {0};
    size_t size = exec->program.arguments_end - exec->program.arguments_start;
    if (!size || size > copies->size ||
        copies_read(copies, exec->program.arguments_start, buffer_reserve(&words, size), size) <
            size)
        return;
    size_t end = size - 1;
    for (size_t i = pointers.count; i > exec->program.has_interpreter && !words.data[end]; i--) {
        const char *before = memrchr(words.data, '\0', end);
        supply_string(thread, pointers.items[i - 1], before ? before + 1 : words.data);
        if (!before)
            break;
        end = (size_t)(before - words.data);
    }
}

/* A child of fork has none of its constant strings in its page tables, and when exec has read them
 * they are gone. */
void follower_complete_exec(struct follower *follower, struct heard_thread *thread,
                            const struct event *event, const struct copies *copies)
{
    const struct event *entry = &thread->entry;
    if (!thread->has_entry || entry->sequence != event->sequence)
        return;
    const char *name = syscall_name(layout_of(entry)->machine, entry->entry.number);
    const char *path = copies_string(copies, PIECE_EXEC_PATH);
    bool is_plain = name && strcmp(name, "execve") == 0;
    if (is_plain && path)
        supply_string(thread, entry->entry.arguments[0], path);
    supply_arguments(thread, entry->entry.arguments[is_plain ? 1 : 2], event, copies);
    follower_decode_entry(follower, thread, NULL);
    syscall_record_leave_program(&follower->writer, &thread->call, event->time);
}
