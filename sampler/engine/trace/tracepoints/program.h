/* The kernel program of kernel/, loaded and attached. It lives only in our descriptors, so however
 * psample ends, it goes too. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"
#include "sampler/engine/trace/tracepoints/events.h"

struct trace_program;

/* Says what the kernel or our rights lack. It is quick. */
MUST_CHECK struct error *trace_program_check_host(void);

/* From Linux 7.0 a program in a tracepoint can be preempted, and is then not run for the other
 * threads of that processor. The strings are those of uname and /proc/cmdline. */
bool kernel_preempts_programs(const char *release, const char *version, const char *command_line);
/* Fails on such a kernel. */
MUST_CHECK struct error *trace_program_check_completeness(void);

/* For a host that has passed its check. It follows no thread yet. With `brakes`, calls that come
 * too fast are slowed, and not lost. */
MUST_CHECK struct error *trace_program_load(const struct trace_settings *trace, bool brakes,
                                            struct trace_program **program);
void trace_program_destroy(struct trace_program *program);
DEFINE_DESTROY(trace_program)

struct found_threads {
    struct found_thread *items;
    size_t count, capacity;
};

/* Follows the threads of these processes, and all that they go on to make. Appends those that it
 * did not follow before. */
MUST_CHECK struct error *trace_program_follow(struct trace_program *program, const pid_t *pids,
                                              size_t count, struct found_threads *found);
/* No event comes after the monotonic time that it returns. The ring and the threads can still be
 * read. */
int64_t trace_program_detach(struct trace_program *program);

/* False for one that has ended. */
bool trace_program_read_thread(const struct trace_program *program, uint64_t task,
                               struct followed_thread *thread);
/* Lists the tasks, from 0. False after the last. */
bool trace_program_next_task(const struct trace_program *program, uint64_t *task);

struct trace_losses {
    uint64_t calls, others;
    uint64_t skipped_runs; /* for any process on the machine */
};

/* Since the start. */
struct trace_losses trace_program_losses(const struct trace_program *program);

/* Polls readable when the ring asks to be read. */
int trace_program_fd(const struct trace_program *program);
/* `size` includes the event's pieces. */
typedef void event_handler(void *context, const struct event *event, size_t size);
/* Hands over a batch of events, in order. True if that was all of them. */
bool trace_program_read(struct trace_program *program, event_handler *handler, void *context);
