#include "sampler/unwind/extent.h"

#include "base/array.h"

enum { RANGE_LIMIT = 256, INSTRUCTION_LIMIT = 20000 };

struct extent_scan {
    struct image *image;
    struct decoder *decoder;
    struct code_range ranges[RANGE_LIMIT];
    struct extent extent;
    ARRAY(uint64_t) return_addresses;
    unsigned instructions;
};

bool extent_contains(const struct extent *extent, uint64_t address)
{
    for (size_t i = 0; i < extent->range_count; i++) {
        if (address >= extent->ranges[i].start && address < extent->ranges[i].end)
            return true;
    }
    return false;
}

/* A function with unwind rules is taken whole, as no jump leads to its exception handlers. Other
 * code starts as one byte, and grows as it is read. */
static void add_target(struct extent_scan *survey, uint64_t address)
{
    if (extent_contains(&survey->extent, address))
        return;
    struct code_range range = {address, address + 1};
    image_function_bounds(survey->image, address, &range.start, &range.end);
    if (survey->extent.range_count < RANGE_LIMIT)
        survey->ranges[survey->extent.range_count++] = range;
    else
        survey->extent.is_open = true;
}

static void read_range(struct extent_scan *survey, struct code_range *range)
{
    uint64_t start, end;
    bool has_bounds = image_function_bounds(survey->image, range->start, &start, &end);
    for (uint64_t pc = range->start; !has_bounds || pc < range->end;) {
        size_t size;
        const uint8_t *bytes = image_bytes_at(survey->image, pc, &size);
        if (!bytes || !size || survey->instructions++ >= INSTRUCTION_LIMIT) {
            survey->extent.is_open = true;
            return;
        }
        struct instruction instruction;
        decoder_decode(survey->decoder, bytes, size, pc, &instruction);
        pc += instruction.size;
        range->end = pc > range->end ? pc : range->end;
        enum instruction_kind kind = instruction.kind;
        if (instruction.has_target && kind != INSTRUCTION_CALL)
            add_target(survey, instruction.target);
        else if (instruction.has_target)
            ARRAY_PUSH(&survey->return_addresses, pc);
        survey->extent.is_open |= kind == INSTRUCTION_JUMP && !instruction.has_target;
        /* A retpoline jumps through a pointer by calling into itself and returning elsewhere. */
        survey->extent.is_open |= kind == INSTRUCTION_CALL && instruction.has_target &&
                                  instruction.target - pc - 1 < INSTRUCTION_SIZE_LIMIT &&
                                  instruction.address == range->start;
        if (!has_bounds &&
            (kind == INSTRUCTION_JUMP || kind == INSTRUCTION_RETURN || kind == INSTRUCTION_TRAP))
            return;
    }
}

const struct extent *extent_find(struct image *image, struct decoder *decoder, uint64_t entry,
                                 struct arena *storage)
{
    struct extent_scan survey = {.image = image, .decoder = decoder, .extent.is_open = !decoder};
    survey.extent.ranges = survey.ranges;
    add_target(&survey, entry);
    for (size_t i = 0; decoder && i < survey.extent.range_count; i++)
        read_range(&survey, &survey.ranges[i]);
    survey.extent.ranges =
        arena_copy(storage, survey.ranges, survey.extent.range_count * sizeof survey.ranges[0]);
    survey.extent.call_count = survey.return_addresses.count;
    if (survey.extent.call_count)
        survey.extent.return_addresses = arena_copy(storage, survey.return_addresses.items,
                                                    survey.extent.call_count * sizeof(uint64_t));
    ARRAY_DEINIT(&survey.return_addresses);
    return arena_copy(storage, &survey.extent, sizeof survey.extent);
}
