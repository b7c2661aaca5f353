#include "sampler/target/core/core_file.h"

#include "base/text.h"
#include "resolve/image/cursor.h"
#include "sampler/arch/core_layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

#define DELETED_SUFFIX " (deleted)"
enum { SEGMENT_LIMIT = 1 << 21, NOTE_SIZE_LIMIT = 64 << 20 };

static size_t read_file(const void *context, uint64_t position, void *out, size_t size)
{
    const struct core_file *core = context;
    ssize_t got = position < core->size ? pread(core->fd, out, size, (off_t)position) : 0;
    return got < 0 ? 0 : (size_t)got;
}

static unsigned word_size(const struct core_file *core)
{
    return machine_info(core->machine)->word_size;
}

static uint64_t word_at(const struct core_file *core, struct cursor *words, unsigned slot)
{
    struct cursor place = cursor_from(*words, (uint64_t)slot * word_size(core));
    uint64_t value = cursor_unsigned(&place, word_size(core));
    words->failed |= place.failed;
    return value;
}

/* Each of these reads one of the kernel's structures, and says whether it made sense. */
static bool read_thread(struct core_file *core, struct cursor note)
{
    enum { SIGNAL_PLACE = 12, MASK_WORDS = 2, OTHER_IDS_SIZE = 12, TIME_WORDS = 8 };
    const struct core_layout *layout = arch_core_layout(core->machine);
    cursor_take(&note, SIGNAL_PLACE);
    int32_t signal = (uint16_t)cursor_unsigned(&note, 4);
    cursor_take(&note, (uint64_t)MASK_WORDS * word_size(core));
    struct core_thread thread = {.tid = (pid_t)cursor_unsigned(&note, 4)};
    cursor_take(&note, OTHER_IDS_SIZE + TIME_WORDS * word_size(core));
    for (unsigned number = 0; number < layout->register_count; number++)
        registers_set(&thread.registers, number,
                      word_at(core, &note, layout->register_slots[number]));
    if (layout->thread_pointer_slot >= 0)
        thread.thread_pointer = word_at(core, &note, (unsigned)layout->thread_pointer_slot);
    /* The thread that took the signal comes first. SIGSTOP is a debugger's own doing. */
    if (!core->threads.count && signal && signal != SIGSTOP)
        core->signal = (struct core_signal){.number = signal, .tid = thread.tid};
    ARRAY_PUSH(&core->threads, thread);
    return !note.failed && thread.tid > 0;
}

static bool read_thread_pointer(struct core_file *core, struct cursor note)
{
    if (core->threads.count)
        core->threads.items[core->threads.count - 1].thread_pointer = word_at(core, &note, 0);
    return !note.failed;
}

/* The first word is for addresses of data. */
static bool read_signature_bits(struct core_file *core, struct cursor note)
{
    core->signature_bits = word_at(core, &note, 1);
    return !note.failed;
}

static bool read_signal(struct core_file *core, struct cursor note)
{
    struct core_signal *signal = &core->signal;
    if (core->threads.count != 1 || !signal->number ||
        cursor_unsigned(&note, 4) != (uint64_t)signal->number)
        return true;
    cursor_take(&note, 4);
    signal->code = (int32_t)cursor_unsigned(&note, 4);
    cursor_take(&note, word_size(core) - 4);
    if (signal->code > 0)
        signal->address = cursor_unsigned(&note, word_size(core));
    else if (signal->code == SI_USER || signal->code == SI_TKILL || signal->code == SI_QUEUE)
        signal->sender = (pid_t)cursor_unsigned(&note, 4);
    signal->has_details = true;
    return !note.failed;
}

static bool read_process(struct core_file *core, struct cursor note)
{
    core->is_by_kernel = core->threads.count == 1; /* a debugger puts this note first */
    enum { FLAGS_SLOT = 1, PF_FORKNOEXEC = 0x40 };
    core->forked_without_exec = word_at(core, &note, FLAGS_SLOT) & PF_FORKNOEXEC;
    /* What comes before the ids differs between machines. */
    enum {
        IDS_SIZE = 16,
        NAME_SIZE = sizeof core->name - 1,
        LINE_SIZE = sizeof core->command_line - 1
    };
    cursor_take(&note, note.left - IDS_SIZE - NAME_SIZE - LINE_SIZE);
    if (note.failed)
        return false;
    struct cursor ids = cursor_take(&note, IDS_SIZE);
    core->pid = (pid_t)cursor_unsigned(&ids, 4);
    core->parent = (pid_t)cursor_unsigned(&ids, 4);
    memcpy(core->name, note.next, NAME_SIZE);
    memcpy(core->command_line, note.next + NAME_SIZE, LINE_SIZE);
    for (size_t end = strlen(core->command_line); end && core->command_line[end - 1] == ' ';)
        core->command_line[--end] = '\0';
    return core->pid > 0;
}

static bool read_auxiliary_vector(struct core_file *core, struct cursor note)
{
    while (note.left) {
        uint64_t key = cursor_unsigned(&note, word_size(core));
        uint64_t value = cursor_unsigned(&note, word_size(core));
        if (key == AT_PHDR)
            core->program_headers = value;
        else if (key == AT_SYSINFO_EHDR)
            core->vdso = value;
        else if (key == AT_PAGESZ && value >= SMALLEST_PAGE && value <= LARGEST_PAGE)
            core->page_size = value;
    }
    return true;
}

static bool read_files(struct core_file *core, struct cursor note)
{
    unsigned word = word_size(core);
    uint64_t count = cursor_unsigned(&note, word), page_size = cursor_unsigned(&note, word);
    if (count > note.left || core->files.count)
        return false;
    struct cursor ranges = cursor_take(&note, count * 3 * word);
    for (uint64_t last_end = 0; count; count--) {
        struct mapping file = {.start = cursor_unsigned(&ranges, word)};
        file.end = cursor_unsigned(&ranges, word);
        file.offset = cursor_unsigned(&ranges, word) * page_size;
        char *path = arena_strdup(&core->paths, cursor_string(&note));
        if (note.failed || file.start < last_end || file.end <= file.start)
            return false;
        file.deleted = text_ends_with(path, DELETED_SUFFIX);
        if (file.deleted)
            path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
        file.path = path;
        last_end = file.end;
        ARRAY_PUSH(&core->files, file);
    }
    return !note.failed;
}

static const struct note_kind {
    uint32_t type;
    const char *owner, *name;
    bool (*read)(struct core_file *core, struct cursor note);
} note_kinds[] = {
    {NT_PRSTATUS, "CORE", "NT_PRSTATUS", read_thread},
    {NT_SIGINFO, "CORE", "NT_SIGINFO", read_signal},
    {NT_PRPSINFO, "CORE", "NT_PRPSINFO", read_process},
    {NT_AUXV, "CORE", "NT_AUXV", read_auxiliary_vector},
    {NT_FILE, "CORE", "NT_FILE", read_files},
    {NT_ARM_TLS, "LINUX", "NT_ARM_TLS", read_thread_pointer},
    {NT_ARM_PAC_MASK, "LINUX", "NT_ARM_PAC_MASK", read_signature_bits},
};

static struct error *read_note(struct core_file *core, const struct elf_note *note)
{
    const struct note_kind *kind = note_kinds;
    while (kind < note_kinds + COUNT_OF(note_kinds) && kind->type != note->type)
        kind++;
    if (kind == note_kinds + COUNT_OF(note_kinds) || strcmp(note->owner, kind->owner) != 0)
        return NULL;
    if (note->offset + note->size > core->size) {
        core->lacks_notes = true;
        return NULL;
    }
    CLEANUP_FREE uint8_t *bytes = note->size <= NOTE_SIZE_LIMIT ? mem_alloc(note->size + 1) : NULL;
    if (!bytes || read_file(core, note->offset, bytes, note->size) != note->size ||
        !kind->read(core, (struct cursor){.next = bytes, .left = note->size}))
        return error_create("damaged: the %s note at byte %" PRIu64 " makes no sense", kind->name,
                            note->offset);
    return NULL;
}

static struct error *read_notes(struct core_file *core, Elf64_Phdr rest)
{
    struct elf_note note;
    enum note_outcome outcome;
    while ((outcome = elf_note_next((struct elf_source){read_file, core, 0}, &rest, &note)) ==
           NOTE_READ)
        TRY(read_note(core, &note));
    core->lacks_notes |= outcome == NOTES_CUT;
    if (outcome == NOTES_DAMAGED)
        return error_create("damaged: the note at byte %" PRIu64 " has no name, or a wrong size",
                            rest.p_offset);
    return NULL;
}

static struct error *read_segments(struct core_file *core, const struct elf_headers *headers)
{
    uint64_t notes_end = 0;
    ARRAY_FOR_EACH(header, &headers->segments) {
        bool is_memory = header->p_type == PT_LOAD && header->p_memsz;
        if (!is_memory && header->p_type != PT_NOTE)
            continue;
        struct core_segment segment = {header->p_vaddr, header->p_vaddr + header->p_memsz,
                                       header->p_offset, header->p_filesz, header->p_flags};
        if (header->p_offset > INT64_MAX || header->p_filesz > INT64_MAX ||
            (is_memory ? segment.end < segment.start || header->p_filesz > header->p_memsz
                       : header->p_offset < notes_end))
            return error_create("damaged: program header %td has an impossible size or place",
                                header - headers->segments.items + 1);
        if (header->p_filesz)
            core->whole_size = MAX(core->whole_size, header->p_offset + header->p_filesz);
        if (is_memory) {
            ARRAY_PUSH(&core->segments, segment);
        } else {
            notes_end = header->p_offset + header->p_filesz;
            TRY(read_notes(core, *header));
        }
    }
    return NULL;
}

static int compare_segments(const void *left, const void *right)
{
    return COMPARE(((const struct core_segment *)left)->start,
                   ((const struct core_segment *)right)->start);
}

static int compare_threads(const void *left, const void *right)
{
    return COMPARE(((const struct core_thread *)left)->tid,
                   ((const struct core_thread *)right)->tid);
}

static struct error *put_in_order(struct core_file *core)
{
    ARRAY_SORT(&core->segments, compare_segments);
    ARRAY_SORT(&core->threads, compare_threads);
    for (size_t i = 1; i < core->segments.count; i++) {
        if (core->segments.items[i].start < core->segments.items[i - 1].end)
            return error_create("damaged: two segments hold address 0x%" PRIx64,
                                core->segments.items[i].start);
    }
    for (size_t i = 1; i < core->threads.count; i++) {
        if (core->threads.items[i].tid == core->threads.items[i - 1].tid)
            return error_create("damaged: thread %d is in it twice", core->threads.items[i].tid);
    }
    return NULL;
}

struct error *core_file_init(struct core_file *core, int fd)
{
    *core = (struct core_file){.fd = fd, .page_size = SMALLEST_PAGE};
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno(errno, "cannot read it");
    core->size = core->whole_size = (uint64_t)status.st_size;
    CLEANUP(elf_headers_deinit) struct elf_headers headers = {0};
    TRY(elf_headers_read((struct elf_source){read_file, core, 0}, SEGMENT_LIMIT, &headers));
    if (headers.type != ET_CORE)
        return error_create("an ELF file, but not a core (a program goes after --exe)");
    core->machine = machine_from_elf(headers.machine);
    if (core->machine == MACHINE_UNKNOWN || word_size(core) != headers.word_size)
        return error_create(
            "a core of a machine that psample does not know (ELF machine %u, %u bits)",
            headers.machine, headers.word_size * 8);
    TRY(read_segments(core, &headers));
    if (!core->threads.count && core->lacks_notes)
        return error_create("cut short at %" PRIu64 " of %" PRIu64
                            " bytes, before the notes that list its threads",
                            core->size, core->whole_size);
    if (!core->threads.count)
        return error_create("damaged: it lists no threads");
    TRY(put_in_order(core));
    /* What follows a stack is of no use, and even a hole takes memory if it is read ahead. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    if (!core->pid)
        core->pid = core->threads.items[0].tid;
    return NULL;
}

void core_file_deinit(struct core_file *core)
{
    cleanup_fd(&core->fd);
    ARRAY_DEINIT(&core->segments);
    ARRAY_DEINIT(&core->threads);
    ARRAY_DEINIT(&core->files);
    arena_deinit(&core->paths);
}

static int compare_address_with_segment(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct core_segment *segment = item;
    return address < segment->start ? -1 : address >= segment->end;
}

const struct core_segment *core_file_segment(const struct core_file *core, uint64_t address)
{
    return core->segments.count
               ? bsearch(&address, core->segments.items, core->segments.count,
                         sizeof *core->segments.items, compare_address_with_segment)
               : NULL;
}

const struct core_thread *core_file_thread(const struct core_file *core, pid_t tid)
{
    return bsearch(&(struct core_thread){.tid = tid}, core->threads.items, core->threads.count,
                   sizeof *core->threads.items, compare_threads);
}

size_t core_file_read(const struct core_file *core, uint64_t address, void *out, size_t size)
{
    const struct core_segment *segment = core_file_segment(core, address);
    uint64_t skipped = segment ? address - segment->start : 0;
    if (!segment || skipped >= segment->dumped_size)
        return 0;
    return read_file(core, segment->offset + skipped, out,
                     MIN(size, segment->dumped_size - skipped));
}
