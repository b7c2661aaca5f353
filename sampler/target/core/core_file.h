/* What a core file itself says: its threads, its mappings and the memory that was dumped. Only the
 * headers and notes are read ahead. */
#pragma once

#include "base/arena.h"
#include "format/maps.h"
#include "sampler/target/core/elf_headers.h"
#include "sampler/target/thread.h"

struct core_segment {
    uint64_t start, end, offset;
    uint64_t dumped_size; /* the file holds this much of its start, unless the file is cut */
    uint32_t flags;       /* PF_X and so on */
};

struct core_thread {
    pid_t tid;
    struct registers registers;
    uint64_t thread_pointer; /* 0 when unknown */
};

/* What ended the process. All zero for a core of one that lived on. */
struct core_signal {
    int32_t number, code;
    pid_t tid;
    bool has_details; /* the code, and one of the next two */
    pid_t sender;
    uint64_t address;
};

struct core_file {
    int fd;
    enum machine machine;
    uint64_t page_size;
    uint64_t signature_bits;   /* 0 if it does not say */
    uint64_t size, whole_size; /* they differ if it is cut */
    bool lacks_notes;          /* the cut may have taken threads or the list of files */
    pid_t pid, parent;
    bool forked_without_exec;
    bool is_by_kernel; /* and not by a debugger */
    char name[17], command_line[81];
    struct core_signal signal;
    uint64_t program_headers, vdso;      /* addresses; 0 when unknown */
    ARRAY(struct core_segment) segments; /* by address */
    ARRAY(struct core_thread) threads;   /* by id */
    ARRAY(struct mapping) files;         /* by address, with no permissions */
    struct arena paths;
};

/* Takes the descriptor. Needs core_file_deinit even if it fails. */
MUST_CHECK struct error *core_file_init(struct core_file *core, int fd);
void core_file_deinit(struct core_file *core);

/* Each is NULL for none. */
const struct core_segment *core_file_segment(const struct core_file *core, uint64_t address);
const struct core_thread *core_file_thread(const struct core_file *core, pid_t tid);
/* Returns how many bytes the file holds from this address on, within one segment. */
size_t core_file_read(const struct core_file *core, uint64_t address, void *out, size_t size);
