#include "report/model/code_space.h"

#include "report/model/limits.h"

/* In code_space.mappings, in place of a placement. */
#define ANONYMOUS (RANGE_NONE - 1)

void code_shared_deinit(struct code_shared *shared)
{
    range_map_deinit(&shared->kernel_names);
    interner_deinit(&shared->names);
    ARRAY_DEINIT(&shared->runtime_frames);
    ARRAY_DEINIT(&shared->entries);
}

static const char *find_name(struct range_map *names, const struct code_shared *shared,
                             uint64_t address)
{
    uint32_t id = range_map_find(names, address);
    return id == RANGE_NONE ? NULL : shared->names.entries.items[id].bytes;
}

void code_space_finish(struct code_space *space, struct code_shared *shared)
{
    struct frame_catalog *catalog = shared->binaries->catalog;
    ARRAY_FOR_EACH(index, &space->nameless) {
        const struct profile_location *location = &catalog->profile->locations.items[*index];
        const struct named_frame frame = {.function =
                                              find_name(&space->names, shared, location->address)};
        if (frame.function)
            catalog->profile->frames.items[location->first_frame].function =
                catalog_function(catalog, location->module, &frame);
    }
    code_space_forget_stacks(space);
    range_map_deinit(&space->mappings);
    range_map_deinit(&space->names);
    ARRAY_DEINIT(&space->nameless);
}

void code_space_forget_stacks(struct code_space *space)
{
    interner_deinit(&space->stack_texts);
    ARRAY_DEINIT(&space->stacks_by_text);
}

static struct error *set_mapping(struct code_space *space, uint64_t start, uint64_t end,
                                 uint32_t value)
{
    code_space_forget_stacks(space);
    range_map_set(&space->mappings, start, end, value);
    if (space->mappings.count > MAPPING_LIMIT)
        return error_create("more than %d mappings in one process", MAPPING_LIMIT);
    return NULL;
}

struct error *code_space_map(struct code_space *space, struct code_shared *shared,
                             const struct mapping_record *mapping, enum machine machine)
{
    uint32_t placement = binaries_place(shared->binaries, mapping, machine);
    return set_mapping(space, mapping->mapping.start, mapping->mapping.end,
                       placement == PROFILE_NONE ? ANONYMOUS : placement);
}

struct error *code_space_unmap(struct code_space *space, const struct unmap_record *unmap)
{
    return set_mapping(space, unmap->start, unmap->end, RANGE_NONE);
}

struct error *code_space_name(struct code_space *space, struct code_shared *shared,
                              const struct code_name_record *name)
{
    if (!name->name)
        return NULL;
    if (space)
        code_space_forget_stacks(space);
    struct range_map *names = space ? &space->names : &shared->kernel_names;
    uint64_t end = name->size > UINT64_MAX - name->start ? UINT64_MAX : name->start + name->size;
    range_map_set(names, name->start, end,
                  intern(&shared->names, name->name, strlen(name->name), NULL));
    if (names->count > CODE_NAME_LIMIT)
        return error_create("more than %d names of generated code in one process", CODE_NAME_LIMIT);
    return NULL;
}

static uint32_t locate_in_kernel(struct code_shared *shared, uint64_t address)
{
    struct frame_catalog *catalog = shared->binaries->catalog;
    const char *name = find_name(&shared->kernel_names, shared, address);
    const struct named_frame frame = {.function = name ? name : "[kernel]", .unnamed = !name};
    uint32_t module = catalog_module(catalog, MODULE_KERNEL, "[kernel]", "", 0, 0);
    return catalog_location(catalog, module, address, (uintptr_t)name, &frame, 1);
}

/* Nameless code is named by the address as it was recorded. */
static uint32_t locate_outside_files(struct code_space *space, struct code_shared *shared,
                                     uint64_t address, const struct named_frame *frame, bool mapped)
{
    struct frame_catalog *catalog = shared->binaries->catalog;
    uint32_t module = mapped || frame->function
                          ? catalog_module(catalog, MODULE_JIT, "[jit]", "", 0, 0)
                          : catalog_module(catalog, MODULE_UNKNOWN, "[unknown]", "", 0, 0);
    if (frame->function)
        return catalog_location(catalog, module, address, (uintptr_t)frame->function, frame, 1);
    if (!space->serial)
        space->serial = ++shared->spaces_made;
    size_t known = catalog->profile->locations.count;
    /* Odd, and so unlike the address of any name. */
    uint32_t location = catalog_location(catalog, module, address, space->serial * 2 + 1, frame, 1);
    if (location >= known)
        ARRAY_PUSH(&space->nameless, location);
    return location;
}

static uint32_t locate(struct code_space *space, struct code_shared *shared,
                       const struct stack_frame *frame, bool is_return)
{
    /* A call can be the last instruction of its function, and of its mapping. */
    uint64_t inside = frame->address - (is_return && frame->address);
    if (frame->flags & FRAME_KERNEL)
        return locate_in_kernel(shared, inside);
    uint32_t placement = range_map_find(&space->mappings, inside);
    const struct named_frame named = {.function = find_name(&space->names, shared, inside),
                                      .function_address = frame->address};
    if (placement < ANONYMOUS) {
        uint32_t location = binaries_locate(shared->binaries, placement, frame->address, is_return);
        /* Some runtimes generate code in a mapped file, such as a memfd. */
        const struct profile *profile = shared->binaries->catalog->profile;
        uint32_t first = profile->locations.items[location].first_frame;
        if (!named.function || profile_function_of(profile, &profile->frames.items[first])->named)
            return location;
    }
    return locate_outside_files(space, shared, inside, &named, placement != RANGE_NONE);
}

static const struct runtime_frame_record *find_runtime_frame(const struct code_shared *shared,
                                                             const struct stack_frame *frame)
{
    bool is_known = frame->flags & FRAME_RUNTIME && frame->address < shared->runtime_frames.count &&
                    shared->runtime_frames.items[frame->address].function;
    return is_known ? &shared->runtime_frames.items[frame->address] : NULL;
}

/* A frame and those that are inlined into it make one location. Moves to the last of them. */
static uint32_t locate_in_runtime(struct code_shared *shared, const struct call_stack *stack,
                                  size_t *index)
{
    struct frame_catalog *catalog = shared->binaries->catalog;
    const struct runtime_frame_record *frame = find_runtime_frame(shared, &stack->frames[*index]);
    if (!frame)
        return catalog_marker(catalog, "[gap]");
    uint32_t module = catalog_module(catalog, MODULE_RUNTIME, frame->language, "", 0, 0);
    CLEANUP_ARRAY ARRAY(struct named_frame) frames = {0};
    CLEANUP(buffer_deinit) struct buffer key = {0};
    for (const struct runtime_frame_record *next = frame; next; *index += next != NULL) {
        frame = next;
        ARRAY_PUSH(&frames, (struct named_frame){.function = frame->function,
                                                 .library = frame->library,
                                                 .file = frame->file,
                                                 .declaration_file = frame->file,
                                                 .line = frame->line,
                                                 .declaration_line = frame->declaration_line});
        const uint64_t part[] = {(uintptr_t)frame->function, (uintptr_t)frame->file, frame->line,
                                 frame->declaration_line};
        buffer_append(&key, part, sizeof part);
        bool goes_on =
            frame->inlined && *index + 1 < stack->frame_count && frames.count < INLINE_DEPTH_LIMIT;
        next = goes_on ? find_runtime_frame(shared, &stack->frames[*index + 1]) : NULL;
    }
    return catalog_location(catalog, module, frames.items[0].line,
                            intern(&shared->names, key.data, key.length, NULL), frames.items,
                            frames.count);
}

static bool is_return_address(const struct call_stack *stack, size_t index)
{
    const struct stack_frame *frame = &stack->frames[index];
    if (frame->flags & FRAME_INTERRUPTED)
        return false;
    /* A signal handler returns to the start of a trampoline, which no call precedes. */
    size_t caller = index + 1;
    while (caller < stack->frame_count && stack->frames[caller].flags & FRAME_RUNTIME)
        caller++;
    /* The unwinder may have marked the trampoline too, and then this is the handler. */
    if (caller + 1 < stack->frame_count &&
        stack->frames[caller].flags & stack->frames[caller + 1].flags & FRAME_INTERRUPTED)
        return true;
    return caller == stack->frame_count || !(stack->frames[caller].flags & FRAME_INTERRUPTED) ||
           frame->flags & FRAME_KERNEL;
}

/* Whether the entry before this frame's is surely that of the function that its call led to. */
static bool follows_own_callee(const struct call_stack *stack, size_t index, bool shows_hidden)
{
    uint32_t not_shown = FRAME_RUNTIME | FRAME_KERNEL | (shows_hidden ? 0 : FRAME_HIDDEN);
    return !(stack->frames[index].flags & (FRAME_GUESSED | FRAME_AFTER_GAP)) &&
           !(stack->frames[index - 1].flags & not_shown);
}

uint32_t code_space_stack(struct code_space *space, struct code_shared *shared,
                          const struct call_stack *stack)
{
    struct frame_catalog *catalog = shared->binaries->catalog;
    shared->entries.count = 0;
    size_t native_count = 0;
    /* A task may have no native frames to show. */
    bool native = false;
    for (size_t i = 0; shared->native && i < stack->frame_count; i++)
        native |= !(stack->frames[i].flags & FRAME_RUNTIME);
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        if (frame->flags & FRAME_RUNTIME) {
            if (!native) {
                uint32_t location = locate_in_runtime(shared, stack, &i);
                ARRAY_PUSH(&shared->entries, (struct stack_entry){location, 0});
            }
            continue;
        }
        bool is_return = native_count++ && is_return_address(stack, i);
        if (frame->flags & FRAME_HIDDEN && !native)
            continue;
        if (frame->flags & FRAME_AFTER_GAP)
            ARRAY_PUSH(&shared->entries, (struct stack_entry){catalog_marker(catalog, "[gap]"), 0});
        uint32_t location = locate(space, shared, frame, is_return);
        if (is_return && follows_own_callee(stack, i, native))
            tail_frames_append(shared->binaries, &space->mappings,
                               shared->entries.items[shared->entries.count - 1].location, location,
                               &shared->entries);
        ARRAY_PUSH(
            &shared->entries,
            (struct stack_entry){location, frame->flags & (FRAME_GUESSED | FRAME_INTERRUPTED)});
    }
    return catalog_stack(catalog, &shared->entries, stack->end);
}

uint32_t *code_space_cached_stack(struct code_space *space, struct bytes text)
{
    bool added;
    uint32_t id = intern(&space->stack_texts, text.data, text.size, &added);
    if (added)
        ARRAY_PUSH(&space->stacks_by_text, PROFILE_NONE);
    return &space->stacks_by_text.items[id];
}

char *code_space_data_name(struct code_space *space, struct code_shared *shared, uint64_t address)
{
    /* .bss is anonymous, and follows the last mapping of its file. */
    for (uint64_t below = address, start;; below = start - 1) {
        uint32_t placement = range_map_find_below(&space->mappings, below, &start);
        if (placement < ANONYMOUS)
            return binaries_data_name(shared->binaries, placement, address);
        if (placement == RANGE_NONE || below != address || start == 0)
            return NULL;
    }
}
