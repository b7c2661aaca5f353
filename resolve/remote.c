#include "resolve/remote.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/number.h"
#include "base/text.h"
#include "resolve/image/store.h"

#include <dlfcn.h>
#include <sys/stat.h>

#if __has_include(<elfutils/debuginfod.h>) && !defined(WITHOUT_DEBUGINFOD)
#include <elfutils/debuginfod.h>
#define HAVE_DEBUGINFOD 1
#else
#define HAVE_DEBUGINFOD 0
#endif

struct remote {
    bool given_up;
#if HAVE_DEBUGINFOD
    debuginfod_client *client;
    __typeof__(debuginfod_end) *end;
    __typeof__(debuginfod_find_executable) *find_executable, *find_debuginfo;
    __typeof__(debuginfod_find_source) *find_source;
    __typeof__(debuginfod_get_url) *get_url;
    int64_t patience; /* 0 for no limit */
#endif
};

struct remote *remote_create(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && servers[strspn(servers, " ")] ? mem_zalloc(1, sizeof(struct remote)) : NULL;
}

static void give_up(struct remote *remote, const char *why)
{
    remote->given_up = true;
    message_warning("nothing more will be downloaded from %s: %s", getenv("DEBUGINFOD_URLS"), why);
}

static const char *file_name(enum remote_file kind)
{
    return kind == REMOTE_EXECUTABLE   ? STORE_EXECUTABLE
           : kind == REMOTE_DEBUG_FILE ? STORE_DEBUG_FILE
                                       : "source";
}

#if HAVE_DEBUGINFOD

#define DEFAULT_TIMEOUT_SECONDS "10"

struct download {
    struct remote *remote;
    enum remote_file kind;
    const char *name;
    int64_t start;
    bool started;
};

/* The library's own accessor for this is itself behind dlsym, out of the callback's reach. */
static _Thread_local struct download *current_download;

static bool is_overdue(const struct download *download, int64_t grace)
{
    int64_t patience = download->remote->patience;
    return patience && clock_monotonic() - download->start >= patience + grace;
}

/* Returns 1 to cancel. The library's timeout does not cover a connection that is never made. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    struct download *download = current_download;
    const char *name = text_base_name(download->name), *what = file_name(download->kind);
    download->started |= download->remote->get_url(client) != NULL;
    if (!download->started)
        message_status("asking debuginfod for the %s of %s", what, name);
    else if (total > 0)
        message_status("downloading the %s of %s: %.1f of %.1f MB", what, name, (double)done / 1e6,
                       (double)total / 1e6);
    else
        message_status("downloading the %s of %s: %.1f MB", what, name, (double)done / 1e6);
    return !download->started && is_overdue(download, 2 * NS_PER_SECOND);
}

static bool load_library(struct remote *remote)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return false;
    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_set_progressfn) *set_progress =
        dlsym(library, "debuginfod_set_progressfn");
    remote->end = dlsym(library, "debuginfod_end");
    remote->find_executable = dlsym(library, "debuginfod_find_executable");
    remote->find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
    remote->find_source = dlsym(library, "debuginfod_find_source");
    remote->get_url = dlsym(library, "debuginfod_get_url");
    if (!begin || !set_progress || !remote->end || !remote->find_executable ||
        !remote->find_debuginfo || !remote->find_source || !remote->get_url ||
        !(remote->client = begin()))
        return false;
    /* The environment is the library's only means of settings. By default it waits 90 s, thrice. */
    setenv("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    const char *timeout = getenv("DEBUGINFOD_TIMEOUT");
    int64_t seconds;
    if (timeout && parse_integer(timeout, 1, INT32_MAX, &seconds))
        remote->patience = seconds * NS_PER_SECOND;
    if (!getenv("DEBUGINFOD_PROGRESS"))
        set_progress(remote->client, on_progress);
    return true;
}

static char *download_file(struct remote *remote, enum remote_file kind, const char *build_id,
                           const char *name)
{
    if (!remote->client && !load_library(remote)) {
        give_up(remote, "libdebuginfod.so.1 is not installed");
        return NULL;
    }
    struct download download = {remote, kind, name, clock_monotonic(), false};
    const unsigned char *id = (const unsigned char *)build_id;
    char *path = NULL;
    current_download = &download;
    int fd = kind == REMOTE_SOURCE       ? remote->find_source(remote->client, id, 0, name, &path)
             : kind == REMOTE_EXECUTABLE ? remote->find_executable(remote->client, id, 0, &path)
                                         : remote->find_debuginfo(remote->client, id, 0, &path);
    current_download = NULL;
    message_status_clear();
    if (fd >= 0) {
        close(fd);
        if (download.started)
            message_info("downloaded the %s of %s", file_name(kind), name);
        return path;
    }
    if (!download.started && (fd == -ETIME || is_overdue(&download, 0)))
        give_up(remote, "no answer in time (DEBUGINFOD_TIMEOUT sets the wait)");
    else if (fd == -EFBIG || (fd == -ETIME && getenv("DEBUGINFOD_MAXTIME")))
        message_warning("the %s of %s is over DEBUGINFOD_MAXSIZE or DEBUGINFOD_MAXTIME",
                        file_name(kind), name);
    else if (fd != -ENOENT)
        give_up(remote, strerror(-fd));
    return NULL;
}

#else

static char *download_file(struct remote *remote, enum remote_file kind, const char *build_id,
                           const char *name)
{
    (void)kind, (void)build_id, (void)name;
    give_up(remote, "this program was built without libdebuginfod");
    return NULL;
}

#endif

void remote_destroy(struct remote *remote)
{
#if HAVE_DEBUGINFOD
    if (remote && remote->client)
        remote->end(remote->client);
#endif
    free(remote);
}

static char *find_in_cache(enum remote_file kind, const char *build_id)
{
    const char *cache = getenv("DEBUGINFOD_CACHE_PATH"), *name = file_name(kind);
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    CLEANUP_FREE char *path =
        cache ? mem_format("%s/%s/%s", cache, build_id, name)
        : caches
            ? mem_format("%s/debuginfod_client/%s/%s", caches, build_id, name)
            : mem_format("%s/.cache/debuginfod_client/%s/%s", home ? home : "", build_id, name);
    /* An empty file there records a miss. */
    struct stat status;
    return stat(path, &status) == 0 && status.st_size ? TAKE(path) : NULL;
}

char *remote_fetch(struct remote *remote, enum remote_file kind, const char *build_id,
                   const char *name)
{
    if (!remote || !build_id_is_valid(build_id))
        return NULL;
    char *path = remote->given_up ? NULL : download_file(remote, kind, build_id, name);
    return path || !remote->given_up ? path : find_in_cache(kind, build_id);
}
