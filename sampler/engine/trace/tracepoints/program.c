#include "sampler/engine/trace/tracepoints/program.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "sampler/engine/trace/tracepoints/plans.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/utsname.h>

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
/* With every processor braked this much for each of them, 100,000 calls come in a second. */
#define BRAKE_PER_CPU (10 * NS_PER_US)
#define LONGEST_BRAKE (500 * NS_PER_US)
enum { SMALLEST_RING = 16 << 20, LARGEST_RING = 128 << 20, RING_PER_CPU = 2 << 20 };
enum { BATCH_SIZE = 1024 };

static _Alignas(8) const unsigned char object_file[] = {
#include "trace_program.inc"
};

struct trace_program {
    struct bpf_object *object;
    ARRAY(struct bpf_link *) hooks;
    struct bpf_link *search;
    struct ring_buffer *ring;
    int wakeups; /* edge-triggered, since the ring itself polls readable at its first event */
    int threads;
    volatile struct program_state *state; /* shared with the kernel */

    event_handler *handler;
    void *context;
    unsigned batch_left;
};

__attribute__((format(printf, 2, 0))) static int
print_verbosely(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level != LIBBPF_WARN || !message_is_verbose())
        return 0;
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        message_verbose("%s", line);
    return 0;
}

static bool release_is_before(const char *release, unsigned long major, unsigned long minor)
{
    char *rest;
    unsigned long first = strtoul(release, &rest, 10);
    return first < major || (first == major && strtoul(rest + (*rest != '\0'), NULL, 10) < minor);
}

bool kernel_preempts_programs(const char *release, const char *version, const char *command_line)
{
    return !release_is_before(release, 7, 0) && strstr(version, "PREEMPT") &&
           !(strstr(version, "PREEMPT_DYNAMIC") &&
             (strstr(command_line, "preempt=none") || strstr(command_line, "preempt=voluntary")));
}

struct error *trace_program_check_completeness(void)
{
    struct utsname system = {0};
    CLEANUP(buffer_deinit) struct buffer command_line = {0};
    CLEANUP_FD int fd = open("/proc/cmdline", O_RDONLY | O_CLOEXEC);
    uname(&system);
    file_read_all(fd, 1 << 16, &command_line);
    return kernel_preempts_programs(system.release, system.version, buffer_string(&command_line))
               ? error_create("tracepoints can miss calls where the kernel preempts them; "
                              "--engine perf stops nothing, and says if any were missed")
               : NULL;
}

/* Before 6.1, a map that allocates as it goes is not safe in a tracepoint. */
static struct error *check_kernel(void)
{
    struct utsname system = {0};
    uname(&system);
    if (release_is_before(system.release, 6, 1))
        return error_create("tracepoints need Linux 6.1, and this is %s", system.release);
    if (access(KERNEL_TYPES, R_OK))
        return error_create("tracepoints need the kernel's BTF, and there is no " KERNEL_TYPES);
    return NULL;
}

static struct error *explain_refusal(int cause)
{
    return cause == EPERM ? error_create("tracepoints need root, or CAP_BPF and CAP_PERFMON")
                          : error_from_errno(cause, "the kernel refuses the program for its "
                                                    "tracepoints (-v says more)");
}

struct error *trace_program_check_host(void)
{
    TRY(check_kernel());
    /* libbpf would raise our limit on locked memory, which these kernels do not apply. */
    libbpf_set_memlock_rlim(0);
    CLEANUP_FD int trial = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);
    return trial < 0 ? explain_refusal(errno) : NULL;
}

static struct bpf_map *find_map(const struct trace_program *program, const char *name)
{
    return bpf_object__find_map_by_name(program->object, name);
}

static struct error *configure(struct trace_program *program, const struct trace_settings *trace,
                               bool brakes)
{
    DESTROY(syscall_table) struct syscall_table *table = NULL;
    TRY(syscall_table_create(trace->syscall_list, &table));
    CLEANUP_FREE struct program_settings *settings = mem_zalloc(1, sizeof *settings);
    plans_compile(table, trace, settings);
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    settings->brake = brakes ? MIN(cpus * BRAKE_PER_CPU, LONGEST_BRAKE) : 0;
    settings->ring_size = trace->syscall_stacks || trace->buffer_bytes > STRING_LIMIT
                              ? LARGEST_RING / 2
                              : SMALLEST_RING;
    while (settings->ring_size < LARGEST_RING && settings->ring_size < cpus * RING_PER_CPU)
        settings->ring_size *= 2;
    if (bpf_map__set_max_entries(find_map(program, "ring"), settings->ring_size) ||
        bpf_map__set_initial_value(find_map(program, ".rodata"), settings, sizeof *settings))
        return explain_refusal(errno);
    return NULL;
}

static struct error *attach(struct trace_program *program)
{
    struct bpf_program *part = bpf_object__find_program_by_name(program->object, "learn_our_view");
    LIBBPF_OPTS(bpf_test_run_opts, run);
    if (bpf_prog_test_run_opts(bpf_program__fd(part), &run))
        return explain_refusal(errno);
    bpf_object__for_each_program(part, program->object)
    {
        enum bpf_attach_type type = bpf_program__expected_attach_type(part);
        if (type != BPF_TRACE_RAW_TP && type != BPF_TRACE_ITER)
            continue;
        struct bpf_link *link = bpf_program__attach(part);
        if (!link)
            return explain_refusal(errno);
        if (type == BPF_TRACE_ITER)
            program->search = link;
        else
            ARRAY_PUSH(&program->hooks, link);
    }
    return NULL;
}

static int hand_over(void *context, void *data, size_t size)
{
    struct trace_program *program = context;
    if (size >= sizeof(struct event))
        program->handler(program->context, data, size);
    return --program->batch_left ? 0 : -EAGAIN;
}

static struct error *open_ring(struct trace_program *program)
{
    int ring = bpf_map__fd(find_map(program, "ring"));
    program->ring = ring_buffer__new(ring, hand_over, program, NULL);
    program->wakeups = program->ring ? epoll_create1(EPOLL_CLOEXEC) : -1;
    if (program->wakeups < 0 || epoll_ctl(program->wakeups, EPOLL_CTL_ADD, ring,
                                          &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        return error_from_errno(errno, "cannot read the ring of the tracepoints");
    return NULL;
}

struct error *trace_program_load(const struct trace_settings *trace, bool brakes,
                                 struct trace_program **loaded)
{
    libbpf_set_print(print_verbosely);
    DESTROY(trace_program) struct trace_program *program = mem_zalloc(1, sizeof *program);
    program->wakeups = -1;
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "psample");
    program->object = bpf_object__open_mem(object_file, sizeof object_file, &options);
    if (!program->object)
        return explain_refusal(errno);
    TRY(configure(program, trace, brakes));
    if (bpf_object__load(program->object))
        return explain_refusal(errno);
    program->threads = bpf_map__fd(find_map(program, "threads"));
    void *state = mmap(NULL, sizeof *program->state, PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(find_map(program, ".bss")), 0);
    if (state == MAP_FAILED)
        return explain_refusal(errno);
    program->state = state;
    TRY(open_ring(program));
    TRY(attach(program));
    *loaded = TAKE(program);
    return NULL;
}

/* The hooks go one by one, so they are first told together to do nothing more. */
int64_t trace_program_detach(struct trace_program *program)
{
    if (program->state)
        program->state->has_ended = true;
    ARRAY_FOR_EACH(hook, &program->hooks)
        bpf_link__destroy(*hook);
    program->hooks.count = 0;
    return clock_monotonic();
}

void trace_program_destroy(struct trace_program *program)
{
    trace_program_detach(program);
    ARRAY_DEINIT(&program->hooks);
    bpf_link__destroy(program->search);
    if (program->state)
        munmap((void *)program->state, sizeof *program->state);
    ring_buffer__free(program->ring);
    cleanup_fd(&program->wakeups);
    bpf_object__close(program->object);
    free(program);
}

static struct error *search(const struct trace_program *program, struct found_threads *found)
{
    CLEANUP(buffer_deinit) struct buffer written = {0};
    CLEANUP_FD int fd = bpf_iter_create(bpf_link__fd(program->search));
    if (fd < 0 || !file_read_all(fd, THREAD_LIMIT * sizeof *found->items, &written))
        return error_from_errno(errno, "cannot list the threads to trace");
    for (size_t i = 0; i < written.length / sizeof *found->items; i++)
        ARRAY_PUSH(found, ((const struct found_thread *)written.data)[i]);
    return NULL;
}

struct error *trace_program_follow(struct trace_program *program, const pid_t *pids, size_t count,
                                   struct found_threads *found)
{
    int asked = bpf_map__fd(find_map(program, "asked"));
    struct error *error = NULL;
    for (size_t i = 0; i < count && !error; i++) {
        if (bpf_map_update_elem(asked, &pids[i], &(uint8_t){1}, BPF_ANY))
            error = error_from_errno(errno, "cannot trace process %d", pids[i]);
    }
    if (!error)
        error = search(program, found);
    for (size_t i = 0; i < count; i++)
        bpf_map_delete_elem(asked, &pids[i]);
    return error;
}

bool trace_program_read_thread(const struct trace_program *program, uint64_t task,
                               struct followed_thread *thread)
{
    return bpf_map_lookup_elem(program->threads, &task, thread) == 0;
}

bool trace_program_next_task(const struct trace_program *program, uint64_t *task)
{
    return bpf_map_get_next_key(program->threads, *task ? task : NULL, task) == 0;
}

struct trace_losses trace_program_losses(const struct trace_program *program)
{
    struct trace_losses losses = {program->state->lost_calls, program->state->lost_others, 0};
    struct bpf_program *part;
    bpf_object__for_each_program(part, program->object)
    {
        struct bpf_prog_info info = {0};
        bpf_obj_get_info_by_fd(bpf_program__fd(part), &info, &(uint32_t){sizeof info});
        losses.skipped_runs += info.recursion_misses;
    }
    return losses;
}

int trace_program_fd(const struct trace_program *program)
{
    return program->wakeups;
}

bool trace_program_read(struct trace_program *program, event_handler *handler, void *context)
{
    epoll_wait(program->wakeups, &(struct epoll_event){0}, 1, 0);
    program->handler = handler;
    program->context = context;
    program->batch_left = BATCH_SIZE;
    return ring_buffer__consume(program->ring) >= 0;
}
