/* What tracing needs to know of the processor: where probes can go, and how to get past one. */
#pragma once

#include "format/machine.h"
#include "resolve/image/decoder.h"

#include <signal.h>
#include <sys/types.h>

#ifdef __x86_64__
#define ARCH_HAS_BREAKPOINTS 1
#else
#define ARCH_HAS_BREAKPOINTS 0
#endif

extern const bool arch_call_pushes_nothing;

/* From an AUDIT_ARCH value: the calling convention of one syscall. */
enum machine arch_machine_from_audit(uint32_t audit);

struct breakpoint_kind {
    uint8_t opcode;
    int signal_code;                 /* the si_code of its SIGTRAP */
    void (*trapping_function)(void); /* holds two of them, and does nothing else */
};

/* int1 is preferred: the kernel would take an int3 for its own, and remove it, wherever any other
 * process has a uprobe on the same instruction of the same file. But some emulators, such as
 * QEMU's, answer int1 with SIGILL, so it must be tried first. int3 works everywhere. */
extern const struct breakpoint_kind arch_preferred_breakpoint, arch_plain_breakpoint;
enum { ARCH_BREAKPOINT_SIZE = 1 };
enum { ARCH_SLOT_SIZE = 16 };

/* An instruction that a probe covers. Only the first two fields are for others to read. */
struct probed_instruction {
    uint8_t bytes[INSTRUCTION_SIZE_LIMIT];
    uint8_t size;
    uint8_t word_size, action, condition;
    uint8_t displacement_at; /* of an offset from the pc; 0 for none */
    int32_t operand;
};

/* False for an instruction that either uprobes or breakpoints cannot take. */
bool arch_prepare_probe(const struct instruction *decoded, const uint8_t *bytes, unsigned word_size,
                        struct probed_instruction *out);
/* Whether an entry's probe may as well come after this instruction. */
bool arch_probe_may_follow(const struct instruction *decoded);
/* Whether a probe shows where this instruction goes, as one that ends a call must. */
bool arch_can_tell_outcome(const struct instruction *decoded);
/* True for anything but a conditional branch that is seen to fall through. */
bool arch_branch_is_taken(const struct probed_instruction *instruction, uint64_t flags);

/* Whether an indirect jump goes through the table of a switch, from the `count` instructions that
 * end with it. Where only the table's contents can tell, it is false and *table is its address. */
bool arch_jump_is_switch(const struct instruction *recent, size_t count, uint64_t *table);
bool arch_jump_is_to_register(const struct instruction *jump);

/* The registers of a thread in a ptrace stop. */
struct trap_frame {
    uint64_t pc, sp, flags;
    uint64_t others[27];
};

bool arch_read_trap_frame(pid_t tid, struct trap_frame *frame);
bool arch_write_trap_frame(pid_t tid, const struct trap_frame *frame);

bool arch_can_emulate(const struct probed_instruction *instruction);
/* Does what the instruction at frame->pc would, through the process's memory file. False, with the
 * frame unchanged, if it has to be run instead. */
bool arch_emulate(const struct probed_instruction *instruction, int memory, bool shadow_stack,
                  struct trap_frame *frame);
/* A copy that does at `slot` what the instruction does at `address`. False if that is too far. */
bool arch_move_instruction(const struct probed_instruction *instruction, uint64_t address,
                           uint64_t slot, uint8_t copy[ARCH_SLOT_SIZE]);

/* For sample_regs_user: the least that makes a trap frame's pc, sp and flags. */
uint64_t arch_probe_register_mask(void);
enum { ARCH_PROBE_REGISTER_COUNT = 3 };
void arch_trap_frame_from_perf(const uint64_t *values, struct trap_frame *frame);

/* For measuring a probe's cost: an empty function and its return. */
void arch_empty_function(void);
void arch_empty_function_return(void);
