/* All that psample and its kernel program share. */
#pragma once

#include "sampler/engine/trace/syscall/pieces.h"

enum { CALL_ARGUMENT_COUNT = 6, RESULT_STEP = CALL_ARGUMENT_COUNT };

struct copy_step {
    uint8_t form;    /* enum copy_form */
    bool is_output;  /* copied when the call has succeeded, and not at its entry */
    bool is_lasting; /* the call leaves it as it is, so it can be copied late */
    uint8_t size;
};

struct call_plan {
    bool is_wanted;
    bool spawns, execs, moves_stack, maps_code, protects_code;
    bool has_outputs;
    bool multiplexes;      /* i386's socketcall */
    uint8_t carried_count; /* for a call that socketcall carries: its arguments */
    struct copy_step steps[CALL_ARGUMENT_COUNT + 1];
};

/* A call's plan is at its number, or at one of these. */
enum {
    FIRST_CARRIED_PLAN = 992,
    CARRIED_PLAN_COUNT = 24,
    FORGOTTEN_PLAN = 1022, /* for -1, which is the number once sigreturn has run */
    UNKNOWN_PLAN = 1023,
    PLAN_COUNT,
};

/* The processor's own calls, and those of its 32-bit mode. */
enum call_mode { MODE_NATIVE, MODE_COMPAT, MODE_COUNT };
enum { REGISTER_WORD_LIMIT = 64 };

/* Places in the kernel's struct pt_regs, in words. */
struct register_places {
    uint8_t arguments[CALL_ARGUMENT_COUNT], sp, pc;
};

/* Constant once the program is loaded, so the verifier drops the code that is not needed. */
struct program_settings {
    int64_t slower_than;
    int64_t brake; /* how long a call may wait for room in the ring */
    uint32_t ring_size, data_limit, register_bytes;
    bool keeps_failed, takes_stacks;
    struct register_places places[MODE_COUNT];
    /* Whether a number matters in either mode. Every call on the machine is looked up here. */
    bool watches_entry[PLAN_COUNT], watches_exit[PLAN_COUNT];
    struct call_plan plans[MODE_COUNT][PLAN_COUNT];
};

struct program_state {
    uint64_t lost_calls, lost_others;
    /* psample's own view, in which ids and paths are given. */
    uint64_t root_mount, root_dentry, pid_namespace;
    uint32_t pid_level;
    bool has_ended;
};

enum event_kind {
    EVENT_PIECES, /* those for which the thread's next event has no room */
    EVENT_ENTRY,
    EVENT_RETURN,
    EVENT_MAPPING,
    EVENT_SIGNAL,
    EVENT_SPAWN,
    EVENT_EXEC,
    EVENT_EXIT,
};

/* Its pieces follow. Ids are those of psample's pid namespace, and the time is monotonic. */
struct event {
    uint8_t kind, mode;
    uint16_t earlier_parts; /* events of EVENT_PIECES */
    uint32_t sequence;      /* of the thread's latest call */
    int32_t pid, tid;
    int64_t time;
    union {
        struct {
            uint64_t arguments[CALL_ARGUMENT_COUNT];
            int32_t number;
            bool is_late; /* sent with the return, as the kernel showed no entry */
            bool may_be_under_way;
        } entry;
        struct {
            int64_t result;
            bool is_killed; /* SIGKILL is pending */
        } leaving;
        struct {
            uint64_t info[6];  /* the start of a siginfo_t */
            bool follows_call; /* it is raised in a call, and takes effect after it */
            bool is_fatal;
        } signal;
        /* For a spawn and an exec. */
        struct {
            uint64_t stack_top, arguments_start, arguments_end;
            int32_t pid, tid, inner_pid, inner_tid;
            bool has_interpreter;
        } program;
        struct {
            int32_t status;
            bool is_in_call, ends_process;
        } exit;
    };
};

enum call_phase {
    CALL_UNKNOWN, /* nothing has been seen since the attach */
    CALL_OUTSIDE,
    CALL_HELD, /* its entry waits here for the filter's decision */
    CALL_SENT,
    CALL_DROPPED,
};

enum { HELD_LIMIT = 768, THREAD_LIMIT = 1 << 17 };

/* By the address of its task. Only threads that are here give events. */
struct followed_thread {
    uint8_t phase;
    uint8_t unread_arguments; /* a bit for each that led to an absent page */
    uint16_t plan;
    uint32_t held_size;
    uint64_t carried[CALL_ARGUMENT_COUNT]; /* the arguments of the call in a socketcall */
    struct event entry;                    /* its ids and its sequence are always current */
    uint8_t held[HELD_LIMIT];
};

/* What the search for threads writes of each that it adds. */
struct found_thread {
    uint64_t task;
    int32_t pid, tid;
};
