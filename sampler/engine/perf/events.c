#include "sampler/engine/perf/events.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"

#include <fcntl.h>
#include <inttypes.h>

enum { BURST_RATE = 4000 };

#define SOFTWARE(event) .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_##event
#define HARDWARE(event) .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_##event
#define READ_MISSES(cache)                                                   \
    .type = PERF_TYPE_HW_CACHE, .config = PERF_COUNT_HW_CACHE_##cache |      \
                                          PERF_COUNT_HW_CACHE_OP_READ << 8 | \
                                          PERF_COUNT_HW_CACHE_RESULT_MISS << 16

static const struct perf_event_kind kinds[] = {
    {"cpu-clock", SOFTWARE(CPU_CLOCK), .counts_time = true},
    {"task-clock", SOFTWARE(TASK_CLOCK), .counts_time = true},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), .only_in_kernel = true},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"L1-dcache-load-misses", READ_MISSES(L1D)},
    {"LLC-load-misses", READ_MISSES(LL)},
    {"dTLB-load-misses", READ_MISSES(DTLB)},
};

struct error *perf_event_find(const char *name, const struct perf_event_kind **kind)
{
    CLEANUP(buffer_deinit) struct buffer known = {0};
    for (const struct perf_event_kind *at = kinds; at < kinds + COUNT_OF(kinds); at++) {
        if (!name || strcmp(name, at->name) == 0 || (at->alias && strcmp(name, at->alias) == 0)) {
            *kind = at;
            return NULL;
        }
        buffer_printf(&known, "%s%s", known.length ? ", " : "", at->name);
    }
    return error_usage("unknown event '%s': the events are %s", name, buffer_string(&known));
}

/* Such events come in bursts, and at a low rate a few samples would stand for nearly all of them.
 */
int64_t perf_default_interval(const char *name)
{
    const struct perf_event_kind *kind = kinds;
    error_destroy(perf_event_find(name, &kind));
    if (kind->type != PERF_TYPE_SOFTWARE || kind->counts_time)
        return 0;
    int64_t limit = perf_setting("max_sample_rate", BURST_RATE);
    return NS_PER_SECOND / (limit > 0 && limit < BURST_RATE ? limit : BURST_RATE);
}

void perf_describe_event(const struct sampling_settings *settings, struct header_record *header)
{
    const struct perf_event_kind *kind = kinds;
    error_destroy(perf_event_find(settings->event, &kind));
    header->event = kind->name;
    header->interval = 0;
    header->period = 0;
    if (kind->counts_time)
        header->interval = settings->period ? (int64_t)settings->period : settings->interval;
    else /* With -F the period varies, and each sample's count is its own. */
        header->period = settings->period ? settings->period : 1;
}

int64_t perf_setting(const char *name, int64_t fallback)
{
    CLEANUP_FREE char *path = mem_format("/proc/sys/kernel/perf_event_%s", name);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *at = file_read_at(AT_FDCWD, path, 64, &text) ? buffer_string(&text) : "";
    int64_t value;
    return scan_signed(&at, &value) ? value : fallback;
}

static char *explain_refusal(int errno_value, pid_t tid)
{
    int64_t paranoid = perf_setting("paranoid", 2), needed = tid < 0 ? 0 : 2;
    if (errno_value == EPERM)
        return mem_format("perf_event_open is forbidden here, most likely by a seccomp filter: "
                          "give the container CAP_PERFMON (docker run --cap-add PERFMON)");
    if (paranoid > needed)
        return mem_format("kernel.perf_event_paranoid is %" PRId64 ": run as root or with "
                          "CAP_PERFMON, or lower it (sysctl kernel.perf_event_paranoid=%" PRId64
                          ")",
                          paranoid, needed);
    return mem_format("permission denied: another user's process needs root or CAP_PERFMON; "
                      "otherwise a security module forbids it");
}

/* The kernel checks the attributes and our rights before it looks for the event. Opening a real one
 * would stall while it patches its scheduler. */
static bool is_accepted(struct perf_event_attr attributes)
{
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.size = PERF_ATTR_SIZE_VER5;
    attributes.config = UINT32_MAX;
    CLEANUP_FD int fd = perf_open(&attributes, 0, -1);
    return fd >= 0 || errno == ENOENT;
}

/* A kernel says no more than EINVAL of what it does not know. NULL if it has all that we need. */
static const char *find_missing_feature(void)
{
    static const struct {
        const char *cause;
        struct perf_event_attr attributes;
    } features[] = {
#define FEATURE(name, version, ...)                                             \
    {                                                                           \
        "this kernel's perf events lack " name ", which came in Linux " version \
        "; --engine ptrace needs none",                                         \
        {                                                                       \
            .exclude_kernel = 1, __VA_ARGS__                                    \
        }                                                                       \
    }
        FEATURE("PERF_FLAG_FD_CLOEXEC", "3.14", .disabled = 1),
        FEATURE("mmap2 and comm_exec", "3.16", .mmap2 = 1, .comm_exec = 1),
        FEATURE("use_clockid", "4.1", .use_clockid = 1, .clockid = CLOCK_MONOTONIC),
#undef FEATURE
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (!is_accepted(features[i].attributes) && (errno == EINVAL || errno == E2BIG))
            return features[i].cause;
    }
    return NULL;
}

struct error *perf_explain_failure(int errno_value, const char *what, pid_t tid)
{
    CLEANUP_FREE char *refusal =
        errno_value == EACCES || errno_value == EPERM ? explain_refusal(errno_value, tid) : NULL;
    const char *cause = refusal ? refusal : strerror(errno_value);
    if (errno_value == ENOENT || errno_value == EOPNOTSUPP || errno_value == ENODEV)
        return error_create(
            "this machine cannot sample %s: it has no such counter (a virtual machine has hardware "
            "counters only if its host passes the PMU through); cpu-clock works everywhere",
            what);
    if (errno_value == ENOSYS)
        cause = "this kernel has no perf events (CONFIG_PERF_EVENTS)";
    else if (errno_value == EINVAL || errno_value == E2BIG)
        cause = find_missing_feature() ?: cause;
    else if (errno_value == ENOMEM)
        cause = "out of locked memory: raise ulimit -l or the kernel.perf_event_mlock_kb setting";
    else if (errno_value == EMFILE)
        cause = "too many open files: each thread needs two for each processor; raise ulimit -n, "
                "or use -a";
    struct error *error = tid < 0   ? error_create("cannot sample %s machine-wide: %s", what, cause)
                          : tid > 0 ? error_create("cannot sample %s in %d: %s", what, tid, cause)
                                    : error_create("cannot use %s: %s", what, cause);
    error->errno_value = errno_value;
    return error;
}

static bool is_allowed(bool with_kernel)
{
    struct perf_event_attr attributes = perf_attributes(PERF_TYPE_SOFTWARE, UINT32_MAX);
    attributes.exclude_kernel = !with_kernel;
    return is_accepted(attributes);
}

struct error *perf_check_access(bool *kernel_allowed)
{
    *kernel_allowed = is_allowed(true);
    return *kernel_allowed || is_allowed(false) ? NULL
                                                : perf_explain_failure(errno, "perf events", 0);
}
