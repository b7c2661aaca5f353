#include "sampler/engine/trace/function/sweep.h"

bool sweep_begin(struct sweep *sweep, struct code_file *file, uint64_t start, uint64_t end)
{
    const struct image_segment *segment = image_segment_at(file->image, start);
    size_t available = 0;
    sweep->file = file;
    sweep->code = image_bytes_at(file->image, start, &available);
    sweep->start = sweep->next = start;
    sweep->end = end - start < available ? end : start + available;
    sweep->recent_count = 0;
    return sweep->code && segment && segment->executable && sweep->end > start;
}

bool sweep_begin_around(struct sweep *sweep, struct code_file *file, uint64_t address)
{
    const struct symbol *symbol = symbol_table_function_at(file->symbols, address);
    uint64_t start, end;
    if (symbol && symbol->size)
        return sweep_begin(sweep, file, symbol->address, symbol->address + symbol->size);
    return image_function_bounds(file->image, address, &start, &end) &&
           sweep_begin(sweep, file, start, end);
}

const struct instruction *sweep_next(struct sweep *sweep)
{
    if (sweep->next >= sweep->end)
        return NULL;
    if (sweep->recent_count == SWEEP_HISTORY)
        memmove(sweep->recent, sweep->recent + 1, --sweep->recent_count * sizeof *sweep->recent);
    struct instruction *instruction = &sweep->recent[sweep->recent_count++];
    decoder_decode(sweep->file->decoder, sweep->code + (sweep->next - sweep->start),
                   sweep->end - sweep->next, sweep->next, instruction);
    sweep->next += instruction->size;
    return instruction;
}

static const struct instruction *current(const struct sweep *sweep)
{
    return &sweep->recent[sweep->recent_count - 1];
}

static bool prepare(const struct sweep *sweep, struct probed_instruction *out)
{
    return arch_prepare_probe(current(sweep),
                              sweep->code + (current(sweep)->address - sweep->start),
                              image_info(sweep->file->image)->word_size, out);
}

bool sweep_can_probe(const struct sweep *sweep)
{
    struct probed_instruction unused;
    return prepare(sweep, &unused);
}

static bool table_leads_inside(const struct sweep *sweep, uint64_t table)
{
    size_t word = image_info(sweep->file->image)->word_size, available = 0;
    const uint8_t *entries = image_bytes_at(sweep->file->image, table, &available);
    uint64_t target = 0;
    if (!entries || available < word)
        return false;
    memcpy(&target, entries, word);
    const struct symbol *owner = symbol_table_function_at(sweep->file->symbols, target);
    return sweep_covers(sweep, target) || (owner && strstr(owner->name, ".cold"));
}

/* The prefix that marks a switch under -fcf-protection is also one that cannot be probed. */
bool sweep_is_switch(const struct sweep *sweep)
{
    uint64_t table;
    return arch_jump_is_switch(sweep->recent, sweep->recent_count, &table) ||
           (table && table_leads_inside(sweep, table)) || !sweep_can_probe(sweep);
}

struct probe_site *sweep_add_site(const struct sweep *sweep, unsigned role)
{
    struct code_file *file = sweep->file;
    struct probe_site site = {.address = current(sweep)->address};
    if (!prepare(sweep, &site.instruction))
        return NULL;
    bool added;
    uint32_t id = intern(&file->site_addresses, &site.address, sizeof site.address, &added);
    if (added)
        ARRAY_PUSH(&file->sites, site);
    file->sites.items[id].roles |= role;
    return &file->sites.items[id];
}
