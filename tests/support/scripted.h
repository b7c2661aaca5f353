/* Recordings whose every sample is known, for the tests of views. */
#pragma once

#include "format/record.h"
#include "tests/support/test.h"

#define SELF_RECORDING_SOURCE "fixtures/programs/self_recording.c"
#define SELF_RECORDING_BUILD_ID "5e1f00112233445566778899aabbccddeeff0011"

/* Writes self.smp with that fixture, built with these further flags, and returns the program. */
char *scripted_self_recording(const char *flags);

enum { SCRIPTED_PID = 100 };
#define SCRIPTED_START (INT64_C(1700000000) * NS_PER_SECOND)
#define SCRIPTED_INTERVAL (10 * NS_PER_MS)

/* A recording that carries its own names, of one process. Functions are known by their numbers. */
struct scripted {
    FILE *file;
    int64_t time; /* of the current round */
};

/* `header` gives the event and its scale; NULL for the wall clock. */
struct scripted scripted_begin(const char *path, const char *process,
                               const struct header_record *header);
void scripted_write(struct scripted *script, struct record record);
void scripted_function(struct scripted *script, unsigned number, const char *name, const char *file,
                       uint32_t line);
void scripted_thread(struct scripted *script, pid_t tid, const char *name);
void scripted_round(struct scripted *script);
/* Function numbers, outermost first and ended by 0. State S is in futex. */
void scripted_sample(struct scripted *script, pid_t tid, char state, const unsigned *functions);
void scripted_end(struct scripted *script);

#define STACK(...) ((const unsigned[]){__VA_ARGS__, 0})

/* Each is a function, a file and a thread of hostile.smp, with one sample. Returns their number. */
size_t scripted_hostile(void);
extern const char *const hostile_names[];

/* A sample of each thread in each round, drawn from thousands of deep stacks. Thread N is worker-N
 * with the id 1000 + N. */
void scripted_crowd(const char *path, unsigned threads, unsigned rounds, uint64_t seed);
