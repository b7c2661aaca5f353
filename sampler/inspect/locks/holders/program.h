/* A process's code and memory, as emulation needs them. Both are read once, so one serves for only
 * a moment. */
#pragma once

#include "sampler/inspect/locks/holders/emulator.h"
#include "sampler/target/space/space.h"

/* What a call amounts to, for a function that is not run. Each acts on its first argument. */
enum callee {
    CALLEE_RUN, /* it is run */
    CALLEE_HARMLESS,
    CALLEE_NEVER_RETURNS,
    CALLEE_COPIES,
    CALLEE_ACQUIRES,
    CALLEE_RELEASES,
    CALLEE_SLEEPS,
    CALLEE_TRIES_MUTEX,
    CALLEE_TRIES_READING,
    CALLEE_TRIES_WRITING,
    CALLEE_FLOCK,
    CALLEE_LOCKF,
    CALLEE_FCNTL,
    CALLEE_SYSCALL,
    CALLEE_OWN_SYSCALL, /* the one that the thread is in */
};

static inline bool callee_acquires(enum callee callee)
{
    return callee == CALLEE_ACQUIRES || callee == CALLEE_TRIES_READING ||
           callee == CALLEE_TRIES_WRITING;
}

struct program;

/* NULL for a machine with no emulator. Both must outlive it. */
struct program *program_create(const struct target *target, struct space *space);
/* Accepts NULL. */
void program_destroy(struct program *program);
DEFINE_DESTROY(program)

enum machine program_machine(const struct program *program);

/* Runs the instruction at the pc. What is in no ELF file, or cannot be decoded, is a trap. */
struct step program_step(struct program *program, struct cpu *cpu, const struct memory_bus *bus);
/* For a call or a jump made at `from`. It may correct the step's target. */
enum callee program_callee(struct program *program, uint64_t from, struct step *step);

bool program_is_in_system_library(struct program *program, uint64_t address);

/* Each takes an address inside an instruction. The second gives 0 for none. */
bool program_function(struct program *program, uint64_t address, uint64_t *start, uint64_t *end);
uint64_t program_landing_pad(struct program *program, uint64_t call);

/* One target of a switch. 0 past the table, as far as its end can be told. */
uint64_t program_switch_target(struct program *program, uint64_t from, const struct step *step,
                               uint64_t index);

/* What holds for a call in every thread that is in it. A new one is zeroed. */
struct call_notes {
    struct summary *summary; /* recover.c's, from malloc */
    bool has_endless_pad;
    unsigned searches, refutations;
};

/* By its return address, or by a hash of those of a whole stack. It is valid until the next is
 * asked for. */
struct call_notes *program_call_notes(struct program *program, uint64_t return_address);

/* Unknown for a page that is not in memory, since reading it could make the target wait. */
struct datum program_load(struct program *program, uint64_t address, unsigned size);
/* Whether it lies in a part of a file met so far that the program never writes. */
bool program_is_constant(const struct program *program, uint64_t address);
/* Memory is read again from here on. */
void program_forget_memory(struct program *program);
