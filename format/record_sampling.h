/* Records about processes, their code and their samples. man/psample.5 gives the text form. */
#pragma once

#include "format/machine.h"
#include "format/maps.h"

#include <stddef.h>
#include <sys/types.h>

enum time_base {
    TIME_UNIX,
    TIME_OF_DAY,     /* since the first midnight */
    TIME_RELATIVE,   /* since the start */
    TIME_ORDER_ONLY, /* the input has no times: they only give the order */
    TIME_BASE_COUNT,
};

/* Starts a recording, and forgets all that came before: two files joined by cat are one file. */
struct header_record {
    uint32_t version;
    const char *tool; /* "psample 0.1.0", "strace", "lttng" */
    int64_t time;
    const char *host, *kernel;
    const char *engine, *unwinder;
    const char *event; /* "wall" when sampling in rounds, else the perf event */
    int64_t interval;  /* the time that a count of 1 stands for; 0 when it stands for events */
    uint64_t period;   /* the events that a count of 1 stands for */
    bool machine_wide;
    bool tells_waiting; /* its samples have `waiting`, and a note says if they may be biased */
    bool no_registers;
    const char *source; /* the log or trace that an importer read */
    enum time_base time_base;
};

/* A process is first seen, or has called exec. Its earlier mappings are gone. */
struct process_record {
    int64_t time;
    pid_t pid, parent;
    pid_t inner_pid; /* in its own pid namespace; 0 when that is the same */
    enum machine machine;
    const char *name, *executable, *command_line;
    bool related; /* not a target: read only because a target waits for it */
};

/* A thread is first seen or renamed. The writer puts a classic T: line before it. */
struct thread_record {
    int64_t time;
    pid_t pid, tid; /* pid is 0 in a classic file */
    pid_t inner_tid;
    const char *name;
};

/* A thread is gone, and its id may be used again. Also ends its held sample. */
struct exit_record {
    int64_t time;
    pid_t pid, tid;
    bool has_status;
    int32_t status; /* as from wait */
};

enum { BUILD_ID_LIMIT = 64 };

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct id_list {
    const pid_t *ids;
    size_t count;
};

/* Valid from here on in the file. It replaces whatever it overlaps in its process. */
struct mapping_record {
    int64_t time;
    pid_t pid; /* 0 in a classic file */
    struct mapping mapping;
    struct bytes build_id;
    /* The identity of a file with no build-id; 0 when unknown. */
    uint64_t file_size;
    int64_t file_time;
    /* The runtime address less the ELF address, so that no binary is needed to find the latter. */
    bool has_bias;
    uint64_t bias;
    uint64_t elf_offset; /* where the ELF file starts inside the mapped one, such as an archive */
    uint64_t copy;       /* tells this file from others of its build-id in the store */
};

struct unmap_record {
    int64_t time;
    pid_t pid;
    uint64_t start, end;
};

/* A whole ELF image that is in no file: the vdso. Comes before the mapping with its build-id. */
struct image_record {
    struct bytes build_id;
    struct bytes contents;
};

/* A name for code that is in no ELF file. The later one for an address wins. */
struct code_name_record {
    pid_t pid; /* 0 for the kernel */
    uint64_t start, size;
    const char *name;
};

/* Opens a round, which lasts until the next one. */
struct round_record {
    int64_t time;
    uint32_t count; /* the intervals that it stands for: more than 1 while the rate is lowered */
};

enum frame_flag {
    FRAME_INTERRUPTED = 1, /* by a signal or by entering the kernel: not a return address */
    FRAME_GUESSED = 2,     /* "*+" comes before it */
    FRAME_AFTER_GAP = 4,   /* "*" comes before it: a frame there could not be rebuilt */
    FRAME_KERNEL = 8,
    FRAME_HIDDEN = 16,  /* an interpreter's or a JIT's own: frames of the language stand for it */
    FRAME_RUNTIME = 32, /* no address, but the id of a runtime_frame record. It has no other flag */
};

/* The first native frame is never a return address, whatever its flags. */
struct stack_frame {
    uint64_t address;
    uint32_t flags;
};

/* Why a stack ends where it does. Any but a whole one is written with a last "*". */
enum stack_end {
    STACK_WHOLE,
    STACK_END_UNKNOWN, /* a classic file, or a reason from a later version */
    STACK_END_MAX_FRAMES,
    STACK_END_NO_RULES,     /* no unwind rules and no usable frame pointer */
    STACK_END_NO_MAPPING,   /* an address in no executable mapping */
    STACK_END_NO_REGISTER,  /* a rule needs a register that is not known */
    STACK_END_COPY_CUT,     /* the stack goes on past what was copied */
    STACK_END_UNREADABLE,   /* the target's memory could not be read */
    STACK_END_CORRUPT,      /* the stack loops or makes no sense */
    STACK_END_NOT_STOPPED,  /* running, and not to be interrupted: no frames */
    STACK_END_OTHER_TRACER, /* running under another tracer: no frames */
    STACK_END_MISSED,    /* running, but gone or out of reach before it could be read: no frames */
    STACK_END_IN_KERNEL, /* in the kernel, which may not be profiled: no frames */
    STACK_END_DENIED,    /* alive, but psample has lost the right to read it: no frames */
    STACK_END_COUNT,
};

/* The word in a recording: "whole", "max-frames". */
const char *stack_end_name(enum stack_end end);

/* Innermost frame first. */
struct call_stack {
    const struct stack_frame *frames;
    size_t frame_count;
    enum stack_end end;
};

static inline bool call_stack_has_guess(const struct call_stack *stack)
{
    for (size_t i = 0; i < stack->frame_count; i++) {
        if (stack->frames[i].flags & FRAME_GUESSED)
            return true;
    }
    return false;
}

struct sample_record {
    int64_t time;
    pid_t tid;        /* 0 in the old classic style */
    char state;       /* as in /proc: R is running or runnable; 0 in a classic file */
    int32_t syscall;  /* NO_SYSCALL outside one */
    uint32_t count;   /* what it counts for in this round; the writer omits 1 */
    uint32_t waiting; /* how much of that a running thread spent waiting for a CPU */
    /* The sample counts again in every later round, by that round's count, until the round that
     * holds the thread's next sample, wake or exit record. A running thread waits in those. */
    bool held;
    bool in_kernel;       /* the processor was in the kernel */
    enum machine machine; /* which registers these are */
    struct registers registers;
    struct call_stack stack;
};

/* The thread has run, so its held sample is over, but its next sample is not ready. */
struct wake_record {
    pid_t tid;
};

/* Something that the reader of the report should know: "rate-lowered", "short-count", "tracer",
 * "lost-samples". Counts of one topic add up. */
struct note_record {
    int64_t time;
    const char *topic;
    pid_t tid; /* 0 for none */
    uint64_t count;
    const char *text; /* a sentence for the user */
};

#define NOTE_CHILDREN_LEFT_OUT "children"
#define NOTE_RATE_LOWERED "rate-lowered"
#define NOTE_CPU_WAIT "cpu-wait"
#define NOTE_BIASED "biased"

/* Values of a header's `engine`. */
#define ENGINE_NAME_PTRACE "ptrace"
#define ENGINE_NAME_PERF "perf"
#define ENGINE_NAME_BOTH "perf+ptrace"
#define ENGINE_NAME_CORE "core"

/* The last record of a recording that was finished. */
struct totals_record {
    int64_t time;
    uint64_t rounds, samples, whole;
    uint64_t stops;
    int64_t pause_total, pause_longest;
};
