#include "sampler/engine/trace/function/breakpoints.h"

#include <fcntl.h>
#include <inttypes.h>

enum { SLOTS_PER_FILE = 8 };

struct error *breakpoints_init(struct breakpoints *breakpoints, uint8_t opcode,
                               const struct target *process)
{
    *breakpoints =
        (struct breakpoints){.memory = proc_open(process, "mem", O_RDWR), .opcode = opcode};
    if (breakpoints->memory < 0 && errno != ESRCH && errno != ENOENT)
        return error_from_errno(errno, "cannot open the memory of process %d", process->pid);
    return NULL;
}

static bool write_bytes(const struct breakpoints *breakpoints, uint64_t address, const void *bytes,
                        size_t size)
{
    return pwrite(breakpoints->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool read_bytes(const struct breakpoints *breakpoints, uint64_t address, void *bytes,
                       size_t size)
{
    return pread(breakpoints->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

void breakpoints_deinit(struct breakpoints *breakpoints)
{
    ARRAY_FOR_EACH(slot, &breakpoints->slots)
        if (slot->written && !slot->busy)
            write_bytes(breakpoints, slot->address, slot->original, sizeof slot->original);
    ARRAY_DEINIT(&breakpoints->slots);
    cleanup_fd(&breakpoints->memory);
}

void breakpoints_inherit(struct breakpoints *child, const struct breakpoints *parent)
{
    child->shadow_stack = parent->shadow_stack;
    ARRAY_FOR_EACH(slot, &parent->slots) {
        struct step_slot copy = *slot;
        copy.busy = false;
        copy.holds = 0;
        ARRAY_PUSH(&child->slots, copy);
    }
}

static struct step_slot *find_slot(const struct breakpoints *breakpoints, uint64_t address)
{
    ARRAY_FOR_EACH(slot, &breakpoints->slots)
        if (slot->address == address)
            return slot;
    return NULL;
}

static void update_slots(struct breakpoints *breakpoints, const struct loaded_files *loaded)
{
    __typeof__(breakpoints->slots) slots = {0};
    ARRAY_FOR_EACH(each, loaded) {
        const struct image_segment *segment = NULL;
        const struct image_info *info = image_info(each->file->image);
        for (size_t i = 0; i < info->segment_count; i++)
            if (info->segments[i].executable)
                segment = &info->segments[i];
        uint64_t used_to = segment ? each->bias + segment->address + segment->memory_size : 0;
        for (uint64_t i = 1; segment && !segment->writable && i <= SLOTS_PER_FILE; i++) {
            uint64_t address = each->end - i * ARCH_SLOT_SIZE;
            const struct step_slot *known = find_slot(breakpoints, address);
            if (address >= used_to)
                ARRAY_PUSH(&slots, known ? *known
                                         : (struct step_slot){.address = address,
                                                              .file_start = each->start});
        }
    }
    ARRAY_DEINIT(&breakpoints->slots);
    breakpoints->slots = slots;
}

/* Another file's slot is the last resort, because another thread could unload that file. */
static int slot_cost(const struct step_slot *slot, uint64_t address)
{
    bool same_file = address >= slot->file_start && address < slot->address;
    return !same_file * 2 + (slot->holds != 0);
}

static struct step_slot *choose_slot(const struct breakpoints *breakpoints,
                                     const struct probed_instruction *instruction, uint64_t address,
                                     bool may_be_busy)
{
    struct step_slot *best = NULL;
    uint8_t copy[ARCH_SLOT_SIZE];
    ARRAY_FOR_EACH(slot, &breakpoints->slots) {
        if ((slot->busy && !may_be_busy) ||
            !arch_move_instruction(instruction, address, slot->address, copy))
            continue;
        if (slot->holds == address)
            return slot;
        if (!best || slot_cost(slot, address) < slot_cost(best, address))
            best = slot;
    }
    return best;
}

static struct error *place(const struct breakpoints *breakpoints, const struct loaded_file *loaded,
                           const struct probe_site *site, bool inherited)
{
    const uint8_t breakpoint = breakpoints->opcode;
    uint64_t address = loaded->bias + site->address;
    uint8_t present;
    if (address < loaded->start || address >= loaded->end ||
        !read_bytes(breakpoints, address, &present, 1) || (inherited && present == breakpoint))
        return NULL;
    if (present != site->instruction.bytes[0])
        return error_create("the code of %s at 0x%" PRIx64 " differs from the file: another tool "
                            "may have a probe there",
                            loaded->file->path, site->address);
    if (!arch_can_emulate(&site->instruction) &&
        !choose_slot(breakpoints, &site->instruction, address, true))
        return error_create("%s has no spare bytes in which to step over a breakpoint; "
                            "use --engine perf",
                            loaded->file->path);
    if (!write_bytes(breakpoints, address, &breakpoint, 1) &&
        read_bytes(breakpoints, address, &present, 1))
        return error_create("cannot write a breakpoint into %s", loaded->file->path);
    return NULL;
}

static struct error *place_due(const struct breakpoints *breakpoints,
                               const struct loaded_files *loaded, bool entries, bool inherited)
{
    ARRAY_FOR_EACH(each, loaded) {
        for (size_t i = each->sites_placed; i < each->file->sites.count; i++) {
            const struct probe_site *site = &each->file->sites.items[i];
            if (entries == (bool)(site->roles & SITE_ENTRY))
                TRY(place(breakpoints, each, site, inherited));
        }
    }
    return NULL;
}

/* The loader turns it on, and the processor then checks each return against it. */
static bool has_shadow_stack(const struct target *process)
{
    CLEANUP(buffer_deinit) struct buffer status = {0};
    return proc_read_file(process, "status", &status) &&
           strstr(status.data, "\nx86_Thread_features:\tshstk");
}

struct error *breakpoints_place(struct breakpoints *breakpoints, const struct target *process,
                                struct loaded_files *loaded, bool inherited)
{
    breakpoints->shadow_stack = has_shadow_stack(process);
    update_slots(breakpoints, loaded);
    /* Threads are running, and none may enter a function before its exits are ready. */
    struct error *error = place_due(breakpoints, loaded, false, inherited);
    if (!error)
        error = place_due(breakpoints, loaded, true, inherited);
    ARRAY_FOR_EACH(each, loaded)
        each->sites_placed = each->file->sites.count;
    return error;
}

/* The rest of the instruction shows that the file is still mapped there. */
void breakpoints_remove(const struct breakpoints *breakpoints, const struct loaded_files *loaded)
{
    ARRAY_FOR_EACH(each, loaded) {
        for (size_t i = 0; i < each->sites_placed; i++) {
            const struct probe_site *site = &each->file->sites.items[i];
            const uint8_t *original = site->instruction.bytes;
            uint64_t address = each->bias + site->address;
            uint8_t present[INSTRUCTION_SIZE_LIMIT];
            if (read_bytes(breakpoints, address, present, site->instruction.size) &&
                present[0] == breakpoints->opcode &&
                memcmp(present + 1, original + 1, site->instruction.size - 1U) == 0)
                write_bytes(breakpoints, address, original, 1);
        }
    }
}

static bool load_slot(const struct breakpoints *breakpoints, struct step_slot *slot,
                      const struct breakpoint_hit *hit)
{
    uint8_t copy[ARCH_SLOT_SIZE];
    if (slot->holds == hit->address)
        return true;
    if (!slot->written &&
        !read_bytes(breakpoints, slot->address, slot->original, sizeof slot->original))
        return false;
    arch_move_instruction(&hit->site.instruction, hit->address, slot->address, copy);
    slot->written = true;
    slot->holds = hit->address;
    return write_bytes(breakpoints, slot->address, copy, sizeof copy);
}

bool breakpoints_pass(struct breakpoints *breakpoints, struct breakpoint_hit *hit,
                      struct trap_frame *frame)
{
    frame->pc = hit->address;
    if (arch_emulate(&hit->site.instruction, breakpoints->memory, breakpoints->shadow_stack, frame))
        return true;
    struct step_slot *slot = choose_slot(breakpoints, &hit->site.instruction, hit->address, false);
    if (slot && load_slot(breakpoints, slot, hit)) {
        slot->busy = true;
        frame->pc = hit->slot = slot->address;
    }
    return false;
}

bool breakpoints_end_step(struct breakpoints *breakpoints, struct breakpoint_hit *hit,
                          struct trap_frame *frame)
{
    uint64_t start = hit->slot;
    struct step_slot *slot = find_slot(breakpoints, start);
    if (slot)
        slot->busy = false;
    hit->slot = 0;
    if (!frame)
        return false;
    bool has_run = frame->pc != start;
    if (frame->pc - start <= hit->site.instruction.size)
        frame->pc += hit->address - start;
    return has_run;
}
