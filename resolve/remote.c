#include "resolve/remote.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "base/number.h"
#include "base/text.h"
#include "resolve/image/store.h"
#include "resolve/remote_cache.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <sys/mman.h>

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
    __typeof__(debuginfod_set_user_data) *set_user_data;
    __typeof__(debuginfod_set_verbose_fd) *set_verbose_fd;
    int64_t timeout; /* 0 for no limit */
    bool failure_reported, probed;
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

#define LIBRARY_NAME "libdebuginfod.so.1"
#define DEFAULT_TIMEOUT_SECONDS "10"
#define PROBE_TIMEOUT (2 * NS_PER_SECOND)

enum { LOG_SIZE_LIMIT = 1 << 20 };

struct request {
    struct remote *remote;
    enum remote_file kind;
    const char *build_id, *name;
    int64_t timeout, start;
    bool answered, timed_out;
    char fault[160]; /* the first response that was neither the file nor "not found"; else "" */
};

static struct request *request_of(debuginfod_client *client)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(debuginfod_get_user_data) *get = dlsym(library, "debuginfod_get_user_data");
    dlclose(library);
    return get(client);
}

static bool is_overdue(const struct request *request, int64_t grace)
{
    return !request->answered && request->timeout &&
           clock_monotonic() - request->start >= request->timeout + grace;
}

/* Returns 1 to cancel. The library's timeout does not cover a connection that is never made. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    struct request *request = request_of(client);
    const char *name = text_base_name(request->name), *what = file_name(request->kind);
    request->answered |= request->remote->get_url(client) != NULL;
    if (!request->answered)
        message_status("asking debuginfod for the %s of %s", what, name);
    else if (total > 0)
        message_status("downloading the %s of %s: %.1f of %.1f MB", what, name, (double)done / 1e6,
                       (double)total / 1e6);
    else
        message_status("downloading the %s of %s: %.1f MB", what, name, (double)done / 1e6);
    return is_overdue(request, NS_PER_SECOND);
}

static bool load_library(struct remote *remote)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY);
    if (!library)
        return false;
    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_set_progressfn) *set_progress =
        dlsym(library, "debuginfod_set_progressfn");
    remote->end = dlsym(library, "debuginfod_end");
    remote->find_executable = dlsym(library, "debuginfod_find_executable");
    remote->find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
    remote->find_source = dlsym(library, "debuginfod_find_source");
    remote->set_user_data = dlsym(library, "debuginfod_set_user_data");
    remote->get_url = dlsym(library, "debuginfod_get_url");
    remote->set_verbose_fd = dlsym(library, "debuginfod_set_verbose_fd");
    if (!begin || !remote->set_verbose_fd || !set_progress || !remote->end ||
        !remote->find_executable || !remote->find_debuginfo || !remote->find_source ||
        !remote->get_url || !remote->set_user_data || !(remote->client = begin()))
        return false;
    /* The environment is the library's only means of settings. By default it waits 90 s, thrice. */
    setenv("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    const char *timeout = getenv("DEBUGINFOD_TIMEOUT");
    int64_t seconds;
    if (timeout && parse_integer(timeout, 1, INT32_MAX, &seconds))
        remote->timeout = seconds * NS_PER_SECOND;
    if (!getenv("DEBUGINFOD_PROGRESS"))
        set_progress(remote->client, on_progress);
    return true;
}

/* The library returns ENOENT alike for 404, 503, a broken transfer and a failed TLS handshake. Only
 * its log tells them apart: "server response SUMMARY", and then perhaps "url N DETAIL". */
static void find_fault(struct request *request, char *log)
{
    static const char response[] = "server response ";
    for (char *line; (line = strsep(&log, "\n")) && !request->fault[0];) {
        if (!text_starts_with(line, response))
            continue;
        const char *what = line + strlen(response);
        bool is_absent_file = strstr(what, "file://");
        if (log && text_starts_with(log, "url ")) {
            what = strsep(&log, "\n") + strlen("url ");
            what += strspn(what, "0123456789 ");
        }
        if (!is_absent_file && !strstr(what, "error: 404"))
            snprintf(request->fault, sizeof request->fault, "%s", what);
    }
}

static void read_log(struct request *request, int log, bool failed)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (log < 0 || lseek(log, 0, SEEK_SET) != 0 || !file_read_all(log, LOG_SIZE_LIMIT, &text))
        return;
    if (getenv("DEBUGINFOD_VERBOSE"))
        fputs(buffer_string(&text), stderr);
    if (failed)
        find_fault(request, buffer_string(&text));
}

/* Returns 0 and sets *path to a new string, or returns an errno value. */
static int send_request(struct request *request, char **path)
{
    struct remote *remote = request->remote;
    const unsigned char *id = (const unsigned char *)request->build_id;
    remote->set_user_data(remote->client, request);
    CLEANUP_FD int log = memfd_create("debuginfod", MFD_CLOEXEC);
    remote->set_verbose_fd(remote->client, log);
    request->start = clock_monotonic();
    int fd = request->kind == REMOTE_SOURCE
                 ? remote->find_source(remote->client, id, 0, request->name, path)
             : request->kind == REMOTE_EXECUTABLE
                 ? remote->find_executable(remote->client, id, 0, path)
                 : remote->find_debuginfo(remote->client, id, 0, path);
    message_status_clear();
    request->timed_out =
        fd < 0 && (is_overdue(request, 0) || (fd == -ETIME && !getenv("DEBUGINFOD_MAXTIME")));
    read_log(request, log, fd < 0);
    if (fd >= 0)
        close(fd);
    else if (request->timed_out || request->fault[0])
        remote_cache_forget_miss(request->build_id, file_name(request->kind),
                                 request->kind == REMOTE_SOURCE ? request->name : NULL);
    return fd < 0 ? -fd : 0;
}

/* Asks for a file that cannot exist, by a new name so that no cached miss answers instead. */
static bool server_answers(struct remote *remote, const char *server, const char *name)
{
    CLEANUP_FREE char *id = mem_format("%016" PRIx64, (uint64_t)clock_unix()), *path = NULL;
    struct request probe = {remote, REMOTE_DEBUG_FILE, id, name, .timeout = PROBE_TIMEOUT};
    setenv("DEBUGINFOD_URLS", server, true);
    return send_request(&probe, &path) == ENOENT && !probe.timed_out;
}

/* The library asks all servers at once, and does not tell which one kept it waiting. */
static void drop_silent_servers(struct remote *remote, const char *name)
{
    const char *list = getenv("DEBUGINFOD_URLS");
    CLEANUP_FREE char *servers = mem_strdup(list ? list : "");
    CLEANUP_ARRAY ARRAY(const char *) all = {0};
    for (char *rest = servers, *server; (server = strsep(&rest, " "));)
        if (server[0])
            ARRAY_PUSH(&all, server);
    CLEANUP(buffer_deinit) struct buffer kept = {0};
    size_t kept_count = 0;
    ARRAY_FOR_EACH(server, &all) {
        if (all.count > 1 && !remote->probed && server_answers(remote, *server, name))
            buffer_printf(&kept, "%s%s", kept_count++ ? " " : "", *server);
        else
            message_warning("nothing more will be downloaded from %s: no answer in time "
                            "(DEBUGINFOD_TIMEOUT sets the wait)",
                            *server);
    }
    remote->probed = true;
    remote->given_up = !kept_count;
    if (kept_count)
        setenv("DEBUGINFOD_URLS", buffer_string(&kept), true);
}

static char *download_file(struct remote *remote, enum remote_file kind, const char *build_id,
                           const char *name)
{
    if (!remote->client && !load_library(remote)) {
        give_up(remote, LIBRARY_NAME " is not installed");
        return NULL;
    }
    struct request request = {remote, kind, build_id, name, .timeout = remote->timeout};
    char *path = NULL;
    int failure = send_request(&request, &path);
    if (!failure && request.answered) {
        message_info("downloaded the %s of %s", file_name(kind), name);
    } else if (request.timed_out) {
        drop_silent_servers(remote, name);
    } else if (failure && (failure != ENOENT || request.fault[0]) && !remote->failure_reported) {
        remote->failure_reported = true;
        message_warning("cannot download the %s of %s from %s: %s", file_name(kind), name,
                        getenv("DEBUGINFOD_URLS"),
                        failure == ENOENT ? request.fault : strerror(failure));
    }
    return failure ? NULL : path;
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

char *remote_fetch(struct remote *remote, enum remote_file kind, const char *build_id,
                   const char *name)
{
    if (!remote || !build_id_is_valid(build_id))
        return NULL;
    char *path = remote->given_up ? NULL : download_file(remote, kind, build_id, name);
    return path || !remote->given_up ? path : remote_cache_find(build_id, file_name(kind));
}
