#include "base/guarded_file.h"

#include "base/array.h"
#include "base/child_job.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/path_walk.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

enum { COPY_SIZE_LIMIT = 256 << 20, COPY_STEP = 128 << 10, DEVICE_LIMIT = 256 };
/* The number of a device that is unmounted is soon given to another. */
#define VERDICT_LIFETIME (60 * NS_PER_SECOND)

enum verdict { LOCAL, REMOTE, HUNG, UNJUDGED };

struct device {
    dev_t number;
    enum verdict verdict;
    int64_t expires;
    pid_t stuck; /* when this child ends, the file system answers again */
};

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[DEVICE_LIMIT];
static size_t device_count;

static enum verdict recall(dev_t number)
{
    enum verdict verdict = UNJUDGED;
    int64_t now = clock_monotonic();
    pthread_mutex_lock(&devices_lock);
    for (size_t i = device_count; i-- > 0;) {
        struct device *device = &devices[i];
        if (device->stuck ? waitpid(device->stuck, NULL, WNOHANG) != 0 : now > device->expires)
            *device = devices[--device_count];
        else if (device->number == number && verdict != HUNG)
            verdict = device->verdict;
    }
    pthread_mutex_unlock(&devices_lock);
    return verdict;
}

static void remember(dev_t number, enum verdict verdict, pid_t stuck)
{
    pthread_mutex_lock(&devices_lock);
    /* The last places are kept for what it costs most to find out again. */
    if (device_count < (stuck ? DEVICE_LIMIT : DEVICE_LIMIT / 2))
        devices[device_count++] =
            (struct device){number, verdict, clock_monotonic() + VERDICT_LIFETIME, stuck};
    pthread_mutex_unlock(&devices_lock);
}

static bool run_on_device(dev_t device, const struct child_job *job, void *result)
{
    pid_t stuck = 0;
    bool done = child_job_run(job, result, &stuck);
    if (stuck) {
        remember(device, HUNG, stuck);
        errno = ETIMEDOUT;
    }
    return done;
}

static void judge_type(const struct child_job *job, _Atomic unsigned *progress, void *result)
{
    static const uint32_t remote_types[] = {
        0x65735546, /* FUSE, virtiofs */
        0x00006969, /* NFS */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB 2 */
        0x01021997, /* 9P */
        0x00c36400, /* Ceph */
        0x6b414653, /* AFS */
        0x5346414f, /* OpenAFS */
        0x73757245, /* Coda */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x786f4256, /* vboxsf */
        0x00000187, /* autofs */
    };
    struct statfs status;
    bool is_remote = fstatfs(job->fds[0], &status) < 0;
    ++*progress;
    for (size_t i = 0; i < COUNT_OF(remote_types) && !is_remote; i++)
        is_remote = (uint32_t)status.f_type == remote_types[i];
    *(enum verdict *)result = is_remote ? REMOTE : LOCAL;
}

/* A number that no device has, for the file's mount. */
static dev_t mount_of(int directory, const char *path)
{
    enum { PAST_ALL_MINORS = 1 << 20 };
    CLEANUP_FD int opened = *path ? openat(directory, path, O_PATH | O_CLOEXEC) : -1;
    char name[48], text[256] = "";
    snprintf(name, sizeof name, "/proc/thread-self/fdinfo/%d", *path ? opened : directory);
    CLEANUP_FD int info = open(name, O_RDONLY | O_CLOEXEC);
    const char *key = read(info, text, sizeof text - 1) > 0 ? strstr(text, "mnt_id:\t") : NULL;
    const char *cursor = key ? key + strlen("mnt_id:\t") : "";
    uint64_t id;
    return scan_unsigned(&cursor, &id) ? makedev(0, PAST_ALL_MINORS + (unsigned)id) : 0;
}

/* Asks the file system nothing. 0 if the kernel will not say. */
static dev_t device_of(int directory, const char *path)
{
    struct statx status;
    if (statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) < 0)
        return mount_of(directory, path);
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

struct route {
    dev_t device; /* the last one that was entered */
    enum verdict verdict;
};

static enum verdict judge(int fd, dev_t device)
{
    /* Nothing works without the last two. */
    if (major(device) || !device || device == device_of(AT_FDCWD, "/") ||
        device == device_of(AT_FDCWD, "/proc"))
        return LOCAL;
    enum verdict verdict = recall(device);
    if (verdict != UNJUDGED)
        return verdict;
    struct child_job job = {judge_type, NULL, {fd, -1}, sizeof verdict};
    /* Where no process can be made, files are still better than none. */
    if (!run_on_device(device, &job, &verdict))
        return errno == ETIMEDOUT ? HUNG : LOCAL;
    remember(device, verdict, 0);
    return verdict;
}

static bool stays_local(void *context, int fd)
{
    struct route *route = context;
    dev_t device = device_of(fd, "");
    if (device != route->device)
        *route = (struct route){device, judge(fd, device)};
    return route->verdict == LOCAL;
}

/* Follows the path as far as it is local. False with errno set if it ends there too soon. */
static bool find_route(struct file_place place, struct route *route)
{
    *route = (struct route){0, LOCAL};
    struct path_rules rules = {
        .root = place.is_root ? place.directory : -1, .may_enter = stays_local, .context = route};
    struct path_end end;
    if (!path_walk_at(&rules, place.directory, place.path, &end))
        return route->verdict != LOCAL;
    CLEANUP_FD int directory = end.directory;
    CLEANUP_FD int linked = end.is_proc_link ? openat(directory, end.name, O_PATH | O_CLOEXEC) : -1;
    if (linked >= 0)
        stays_local(route, linked);
    return true;
}

static int open_directly(struct file_place place, struct stat *status)
{
    CLEANUP_FD int fd = place.is_root ? file_open_in_root(place.directory, place.path)
                                      : file_open_regular(place.directory, place.path);
    return fd >= 0 && fstat(fd, status) == 0 ? take_fd(&fd) : -1;
}

struct copy_order {
    struct file_place place;
    uint64_t from;
};

struct copy_result {
    int errno_value;
    struct stat status;
    bool is_copied;
};

static void copy_file(const struct child_job *job, _Atomic unsigned *progress, void *out)
{
    static char bytes[COPY_STEP];
    const struct copy_order *order = job->argument;
    struct copy_result *result = out;
    int copy = job->fds[1];
    CLEANUP_FD int fd = open_directly(order->place, &result->status);
    ++*progress;
    if (fd < 0 || pread(fd, bytes, 1, 0) < 0) {
        result->errno_value = errno;
        return;
    }
    uint64_t size = (uint64_t)result->status.st_size, at = order->from;
    if (at < size && (size - at > COPY_SIZE_LIMIT || lseek(copy, (off_t)at, SEEK_SET) < 0))
        return;
    for (ssize_t got; at < size; at += (uint64_t)got) {
        ++*progress;
        got = pread(fd, bytes, sizeof bytes, (off_t)at);
        if (got <= 0)
            result->errno_value = got ? errno : ENODATA;
        if (got <= 0 || !file_write_all(copy, bytes, (size_t)got))
            return;
    }
    const struct timespec times[] = {result->status.st_atim, result->status.st_mtim};
    result->is_copied = ftruncate(copy, (off_t)size) == 0 && lseek(copy, 0, SEEK_SET) == 0 &&
                        futimens(copy, times) == 0;
}

static int open_remote(dev_t device, const struct copy_order *order, struct stat *status)
{
    CLEANUP_FD int copy = memfd_create("copy", MFD_CLOEXEC);
    struct copy_result result;
    struct child_job job = {copy_file, order, {order->place.directory, copy}, sizeof result};
    if (copy < 0 || !run_on_device(device, &job, &result))
        return -1;
    if (result.errno_value) {
        errno = result.errno_value;
        return -1;
    }
    *status = result.status;
    return result.is_copied ? take_fd(&copy) : open_directly(order->place, status);
}

int guarded_open(struct file_place place, uint64_t copy_from, struct file_facts *facts)
{
    struct file_facts unused;
    struct route route;
    facts = facts ? facts : &unused;
    facts->is_remote = false;
    if (!find_route(place, &route))
        return -1;
    if (route.verdict == LOCAL)
        return open_directly(place, &facts->status);
    facts->is_remote = true;
    if (route.verdict == REMOTE)
        return open_remote(route.device, &(struct copy_order){place, copy_from}, &facts->status);
    errno = ETIMEDOUT;
    return -1;
}

bool guarded_answers(struct file_place place)
{
    CLEANUP_FD int fd = guarded_open(place, COPY_NOTHING, NULL);
    return fd >= 0 || errno != ETIMEDOUT;
}

bool guarded_identify(int located, struct stat *status)
{
    struct statx found;
    if (statx(located, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &found) < 0)
        return judge(located, mount_of(located, "")) == LOCAL && fstat(located, status) == 0;
    *status = (struct stat){.st_mode = found.stx_mode,
                            .st_ino = found.stx_ino,
                            .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                            .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor)};
    return true;
}

const char *guarded_error_text(int errno_value)
{
    return errno_value == ETIMEDOUT ? "its file system does not answer"
           : errno_value == EINVAL  ? "not a regular file"
                                    : strerror(errno_value);
}
