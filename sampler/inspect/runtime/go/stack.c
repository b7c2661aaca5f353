#include "sampler/inspect/runtime/go/stack.h"

/* A call that a signal's handler injects has first saved the link register in this much stack. */
enum { INJECTED_SIZE = 16 };

/* False if the bytes end first. */
static bool step_out(const struct go_stack *stack, const struct go_machine *machine,
                     const struct go_site *site, struct go_place *place)
{
    uint64_t size = (uint64_t)site->frame.size, slot = place->sp + size, link = place->link;
    if (machine->link_register)
        slot = place->sp;
    bool is_saved = size || !machine->link_register;
    *place =
        (struct go_place){.pc = is_saved ? go_stack_word(stack, slot) : link,
                          .sp = place->sp + size + (machine->link_register ? 0 : GO_WORD),
                          /* Under a call from C, the runtime has put a made-up return address. */
                          .is_return = !site->interrupts_caller && !site->is_callback};
    if (machine->link_register && site->interrupts_caller) {
        place->link = go_stack_word(stack, place->sp);
        place->sp += INJECTED_SIZE;
    }
    return !is_saved || go_stack_has(stack, slot, GO_WORD);
}

static enum stack_end climb(struct go_stack *stack, struct go_code *code, struct go_place place)
{
    while (stack->frames.count < code->host->settings->sampling.max_frames) {
        const struct go_site *site = go_site_at(code, place.pc, place.is_return);
        if (!site)
            return STACK_END_NO_RULES;
        ARRAY_PUSH(&stack->frames, (struct go_stack_frame){site, place.sp, !place.is_return});
        if (site->frame.is_outermost)
            return STACK_WHOLE;
        if (!step_out(stack, code->machine, site, &place))
            return STACK_END_COPY_CUT;
    }
    return STACK_END_MAX_FRAMES;
}

void go_stack_walk(struct go_stack *stack, struct go_code *code, struct go_place place)
{
    stack->frames.count = 0;
    stack->end = climb(stack, code, place);
}

/* A return address lies between a frame and its arguments: its own, or its caller's. */
static uint64_t arguments_of(const struct go_stack_frame *frame)
{
    return frame->sp + (uint64_t)frame->site->frame.size + GO_WORD;
}

struct pointer_search {
    const struct go_stack *stack;
    struct address_array *pointers, inner;
    ARRAY(struct go_range) objects; /* variables whose address is taken, in order */
};

static void add_pointer(struct pointer_search *search, uint64_t pointer)
{
    if (go_stack_has(search->stack, pointer, 1))
        ARRAY_PUSH(&search->inner, pointer);
    else if (pointer >= SMALLEST_PAGE && pointer <= INT64_MAX)
        ARRAY_PUSH(search->pointers, pointer);
}

static void add_every_word(struct pointer_search *search, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end && go_stack_has(search->stack, at, GO_WORD); at += GO_WORD)
        add_pointer(search, go_stack_word(search->stack, at));
}

static void add_mapped_words(struct pointer_search *search, uint64_t start, struct pointer_map map)
{
    for (uint64_t i = 0; i < map.words && go_stack_has(search->stack, start + i * GO_WORD, 1);
         i++) {
        if (map.bits[i / 8] >> i % 8 & 1)
            add_pointer(search, go_stack_word(search->stack, start + i * GO_WORD));
    }
}

static void list_objects(struct pointer_search *search, const struct go_stack_frame *frame)
{
    struct cursor records = frame->site->stack_objects;
    for (uint64_t count = cursor_unsigned(&records, GO_WORD);
         count && !records.failed && search->objects.count < search->stack->size; count--) {
        int32_t offset = (int32_t)cursor_unsigned(&records, 4);
        uint64_t size = cursor_unsigned(&records, 4);
        cursor_take(&records, 8);
        uint64_t start = (offset < 0 ? go_variables_end(frame) : arguments_of(frame)) +
                         (uint64_t)(int64_t)offset;
        ARRAY_PUSH(&search->objects, (struct go_range){start, start + size});
    }
}

static void search_frame(struct pointer_search *search, const struct go_stack_frame *frame)
{
    const struct go_site *site = frame->site;
    uint64_t end = go_variables_end(frame), arguments = arguments_of(frame);
    bool is_vague = frame->is_interrupted || site->interrupts_caller;
    if (is_vague || !site->locals.is_known)
        add_every_word(search, frame->sp, end);
    else
        add_mapped_words(search, end - (uint64_t)site->locals.words * GO_WORD, site->locals);
    if (site->frame.arguments_size < 0) /* reflect's stubs, which may have any */
        add_every_word(search, arguments, UINT64_MAX);
    else if (is_vague || !site->arguments.is_known)
        add_every_word(search, arguments, arguments + (uint64_t)site->frame.arguments_size);
    else
        add_mapped_words(search, arguments, site->arguments);
    list_objects(search, frame);
}

static int compare_with_object(const void *address_pointer, const void *object_pointer)
{
    const uint64_t *address = address_pointer;
    const struct go_range *object = object_pointer;
    return *address < object->start ? -1 : *address >= object->end;
}

void go_stack_find_pointers(const struct go_stack *stack, const struct address_array *seeds,
                            struct address_array *pointers)
{
    struct pointer_search search = {.stack = stack, .pointers = pointers};
    uint64_t unwalked = stack->address;
    ARRAY_FOR_EACH(frame, &stack->frames) {
        search_frame(&search, frame);
        unwalked = frame->site->frame.arguments_size < 0 ? UINT64_MAX : arguments_of(frame);
        if (unwalked == UINT64_MAX)
            break;
    }
    if (stack->end != STACK_WHOLE)
        add_every_word(&search, unwalked, UINT64_MAX);
    ARRAY_FOR_EACH(seed, seeds)
        add_pointer(&search, *seed);

    CLEANUP_FREE bool *searched = mem_zalloc(search.objects.count + 1, sizeof *searched);
    for (size_t i = 0; i < search.inner.count && search.objects.count && i < stack->size; i++) {
        const struct go_range *object =
            bsearch(&search.inner.items[i], search.objects.items, search.objects.count,
                    sizeof *object, compare_with_object);
        if (object && !searched[object - search.objects.items]) {
            searched[object - search.objects.items] = true;
            add_every_word(&search, object->start, object->end);
        }
    }
    ARRAY_DEINIT(&search.inner);
    ARRAY_DEINIT(&search.objects);
}
