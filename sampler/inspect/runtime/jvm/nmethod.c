#include "sampler/inspect/runtime/jvm/nmethod.h"

#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

enum { INLINE_LIMIT = 64, POINT_LIMIT = 1 << 20, SCOPE_SIZE_LIMIT = 16 };
enum { FLOW_LIMIT = 400, POLL_LIMIT = 2 };

/* Outermost first. */
struct scopes {
    struct scope {
        uint64_t method;
        uint32_t index; /* of the bytecode */
    } items[INLINE_LIMIT];
    size_t count;
};

/* A field that is an address in some versions, and an offset from `base` in the others. */
static uint64_t address_or_offset(struct jvm *vm, uint64_t blob, uint64_t address_field,
                                  uint64_t base, uint64_t offset_field)
{
    return jvm_has(address_field) ? jvm_word(vm, blob + address_field)
                                  : base + jvm_u32(vm, blob + offset_field);
}

void nmethod_read(struct jvm *vm, uint64_t blob, struct nmethod *nmethod)
{
    const struct jvm_layout *layout = &vm->layout;
    bool has_data_outside = jvm_has(layout->nmethod_immutable_data);
    uint64_t data = has_data_outside ? jvm_word(vm, blob + layout->nmethod_immutable_data) : blob;
    uint64_t code =
        address_or_offset(vm, blob, layout->blob_code_begin, blob, layout->blob_code_offset);
    uint32_t points = jvm_u32(vm, blob + layout->nmethod_points);
    uint32_t points_end = jvm_u32(vm, blob + (has_data_outside ? layout->nmethod_scopes_offset
                                                               : layout->nmethod_dependencies));
    *nmethod = (struct nmethod){
        .method = jvm_word(vm, blob + layout->nmethod_method),
        .code = {code, blob + jvm_u32(vm, blob + layout->blob_size)},
        .entry = jvm_has(layout->nmethod_entry)
                     ? jvm_word(vm, blob + layout->nmethod_entry)
                     : code + jvm_u16(vm, blob + layout->nmethod_entry_offset),
        .osr_entry = jvm_word(vm, blob + layout->nmethod_osr_entry),
        .deopt_handlers = {address_or_offset(vm, blob, layout->nmethod_deopt, blob,
                                             layout->nmethod_deopt_offset),
                           address_or_offset(vm, blob, layout->nmethod_deopt_handle, blob,
                                             layout->nmethod_deopt_handle_offset)},
        .points = data + points,
        .point_count = MIN((points_end - points) / MAX(layout->point_size, 1), POINT_LIMIT),
        .scopes = address_or_offset(vm, blob, layout->nmethod_scopes, data,
                                    layout->nmethod_scopes_offset),
        .metadata = jvm_has(layout->blob_mutable_data)
                        ? jvm_word(vm, blob + layout->blob_mutable_data) +
                              jvm_u32(vm, blob + layout->blob_relocation_size)
                        : blob + jvm_u32(vm, blob + layout->nmethod_metadata),
    };
}

static uint64_t point_address(struct jvm *vm, const struct nmethod *nmethod, uint64_t point)
{
    uint64_t entry = nmethod->points + point * vm->layout.point_size;
    return nmethod->code.start + (uint64_t)(int32_t)jvm_u32(vm, entry + vm->layout.point_pc);
}

static uint64_t first_point_from(struct jvm *vm, const struct nmethod *nmethod, uint64_t pc)
{
    uint64_t low = 0, high = nmethod->point_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (point_address(vm, nmethod, middle) < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_point(struct jvm *vm, const struct nmethod *nmethod, uint64_t pc)
{
    uint64_t point = first_point_from(vm, nmethod, pc);
    return point < nmethod->point_count && point_address(vm, nmethod, point) == pc;
}

/* False for the points at both ends, which describe nothing. */
static bool read_scopes(struct jvm *vm, const struct nmethod *nmethod, uint64_t point,
                        struct scopes *scopes)
{
    uint64_t entry = nmethod->points + point * vm->layout.point_size;
    uint32_t offset =
        point < nmethod->point_count ? jvm_u32(vm, entry + vm->layout.point_scope) : 0;
    struct scope inward[INLINE_LIMIT];
    size_t count = 0;
    for (; offset && count < INLINE_LIMIT; count++) {
        uint64_t start = nmethod->scopes + offset;
        struct jvm_stream stream = jvm_stream_at(vm, start, start + SCOPE_SIZE_LIMIT);
        offset = jvm_stream_unsigned(&stream);
        uint64_t number = jvm_stream_unsigned(&stream);
        uint32_t index = jvm_stream_unsigned(&stream); /* plus 1, or 0 for the method's entry */
        inward[count] = (struct scope){jvm_word(vm, nmethod->metadata + (number - 1) * JVM_WORD),
                                       index ? index - 1 : 0};
        if (stream.failed || !number)
            return false;
    }
    for (scopes->count = 0; scopes->count < count; scopes->count++)
        scopes->items[scopes->count] = inward[count - 1 - scopes->count];
    return count && !offset && scopes->items[0].method == nmethod->method;
}

static bool append_frames(struct jvm_methods *methods, const struct scopes *scopes,
                          struct frame_array *frames)
{
    size_t before = frames->count;
    for (size_t i = scopes->count; i-- > 0;) {
        const struct jvm_method *method = jvm_method_at(methods, scopes->items[i].method);
        if (!method) {
            frames->count = before;
            return false;
        }
        uint32_t line = jvm_method_line(method, scopes->items[i].index);
        ARRAY_PUSH(frames, jvm_method_frame(methods, method, line, i > 0));
    }
    return true;
}

bool nmethod_frames_at_point(struct jvm_methods *methods, const struct nmethod *nmethod,
                             uint64_t pc, struct frame_array *frames)
{
    struct jvm *vm = methods->vm;
    struct scopes scopes;
    return is_point(vm, nmethod, pc) &&
           read_scopes(vm, nmethod, first_point_from(vm, nmethod, pc), &scopes) &&
           append_frames(methods, &scopes, frames);
}

/* Where control can go from an address before it meets a call or another point. */
struct flow {
    uint64_t visited[FLOW_LIMIT];
    size_t count;
    uint64_t after_polls[POLL_LIMIT], polls[POLL_LIMIT];
    size_t poll_count;
};

static bool flow_has(const struct flow *flow, uint64_t address)
{
    for (size_t i = flow->count; i-- > 0;) {
        if (flow->visited[i] == address)
            return true;
    }
    return false;
}

static void flow_add(struct flow *flow, const struct nmethod *nmethod, uint64_t address)
{
    if (flow->count < FLOW_LIMIT && jvm_range_has(nmethod->code, address) &&
        !flow_has(flow, address))
        flow->visited[flow->count++] = address;
}

static void follow_flow(struct jvm *vm, struct decoder *decoder, const struct nmethod *nmethod,
                        uint64_t start, struct flow *flow)
{
    flow->count = flow->poll_count = 0;
    flow_add(flow, nmethod, start);
    for (size_t i = 0; i < flow->count; i++) {
        uint8_t code[INSTRUCTION_SIZE_LIMIT];
        uint64_t pc = flow->visited[i];
        if (!jvm_memory_read(&vm->memory, pc, code, sizeof code))
            continue;
        struct instruction instruction;
        decoder_decode(decoder, code, sizeof code, pc, &instruction);
        enum instruction_kind kind = instruction.kind;
        if (vm->machine->is_poll(code, &instruction) && is_point(vm, nmethod, pc)) {
            if (flow->poll_count < POLL_LIMIT) {
                flow->polls[flow->poll_count] = pc;
                flow->after_polls[flow->poll_count++] = pc + instruction.size;
            }
            continue;
        }
        if (instruction.has_target && kind != INSTRUCTION_CALL)
            flow_add(flow, nmethod, instruction.target);
        if (kind == INSTRUCTION_PLAIN || kind == INSTRUCTION_CONDITIONAL_JUMP ||
            kind == INSTRUCTION_UNKNOWN)
            flow_add(flow, nmethod, pc + instruction.size);
    }
}

/* A loop polls for safepoints, and the poll is described. Code that leads to the poll, and that the
 * poll leads back to, is in that loop. */
static bool read_scopes_of_loop(struct jvm *vm, struct decoder *decoder,
                                const struct nmethod *nmethod, uint64_t pc, struct scopes *scopes)
{
    struct flow onward, back;
    follow_flow(vm, decoder, nmethod, pc, &onward);
    for (size_t i = 0; i < onward.poll_count; i++) {
        follow_flow(vm, decoder, nmethod, onward.after_polls[i], &back);
        if (flow_has(&back, pc))
            return read_scopes(vm, nmethod, first_point_from(vm, nmethod, onward.polls[i]), scopes);
    }
    return false;
}

static void keep_common_scopes(struct jvm_methods *methods, struct scopes *scopes,
                               const struct scopes *other)
{
    size_t last = 0;
    while (last + 1 < MIN(scopes->count, other->count) &&
           scopes->items[last].index == other->items[last].index &&
           scopes->items[last + 1].method == other->items[last + 1].method)
        last++;
    const struct jvm_method *method = jvm_method_at(methods, scopes->items[last].method);
    if (method && jvm_method_line(method, scopes->items[last].index) !=
                      jvm_method_line(method, other->items[last].index))
        scopes->items[last].index = JVM_UNKNOWN_INDEX;
    scopes->count = last + 1;
}

/* To take the next point, as the JVM's own profiling interface does, would charge an inlined method
 * for whatever comes before it. That is right only where the compiler has described all the code.
 */
static bool read_scopes_near(struct jvm_methods *methods, struct decoder *decoder,
                             const struct nmethod *nmethod, uint64_t pc, bool is_return,
                             struct scopes *scopes)
{
    struct jvm *vm = methods->vm;
    uint64_t next = first_point_from(vm, nmethod, pc + !is_return);
    if (vm->describes_all_code)
        return read_scopes(vm, nmethod, next, scopes);
    if (decoder && read_scopes_of_loop(vm, decoder, nmethod, pc, scopes))
        return true;
    struct scopes before;
    if (!read_scopes(vm, nmethod, next, scopes) || !read_scopes(vm, nmethod, next - 1, &before))
        return false;
    keep_common_scopes(methods, scopes, &before);
    return true;
}

void nmethod_frames_near(struct jvm_methods *methods, struct decoder *decoder,
                         const struct nmethod *nmethod, uint64_t pc, bool is_return,
                         struct frame_array *frames)
{
    struct scopes scopes;
    if (read_scopes_near(methods, decoder, nmethod, pc, is_return, &scopes) &&
        append_frames(methods, &scopes, frames))
        return;
    scopes.items[0] = (struct scope){nmethod->method, JVM_UNKNOWN_INDEX};
    scopes.count = 1;
    append_frames(methods, &scopes, frames);
}
