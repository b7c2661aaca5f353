/* Runs the Java fixtures on a JVM, and holds what psample says against jstack and against what the
 * programs know of themselves. For HANG_TESTs. */
#pragma once

#include "tests/support/hang_report.h"

struct java {
    const char *bin; /* the folder of java and jstack, with a slash; "" for those in PATH */
    const char *flags;
};

/* The folder with the classes of a fixture. Where there is no compiler, GIVEN_FIXTURES in the
 * environment names a folder that has them. */
const char *java_classes(const char *source);
/* The same for fixtures/corpus/Hangs.java, or for fixtures/programs/Work.java. */
const char *java_hangs_classes(void);
const char *java_work_classes(void);
/* Each waits until the program is ready. `cases` has commas between them. */
struct child *java_start_hangs(struct java java, const char *cases);
struct child *java_start_work(struct java java, const char *job);

/* Each Java frame of a thread in a report, a line each: "Hangs.main(Hangs.java:12)". */
char *java_frames_of(json_object *thread);
/* Every thread that jstack gives frames must have the same name, state, frames and lines in the
 * report. Returns how many there are. */
size_t java_assert_like_jstack(json_object *report, const char *jstack);

/* One JVM with a thread in each kind of wait and several deadlocks: stacks, waits and cycles. */
void java_check_hangs(struct java java, bool with_core);
/* Nearly all stacks of a busy thread are whole, and none has an impossible caller. */
void java_check_running_stacks(struct java java);
/* Classes and their code come and go at the same addresses. */
void java_check_unloading(struct java java);
void java_check_safepoint(struct java java);
void java_check_virtual_thread(struct java java);

struct java_shares {
    double truth[3], found[3]; /* percent */
    int64_t elapsed;
};

/* Has the "shares" job do some rounds. With a rate of 0, it is not sampled. */
struct java_shares java_measure_shares(struct child *job, unsigned rounds, unsigned rate);
double java_largest_gap(const struct java_shares *shares);
