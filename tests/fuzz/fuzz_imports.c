/* Folded stacks, perf script, pprof and lock records, from recognition to the views. */
#include "report/cli/views.h"
#include "report/model/load.h"
#include "resolve/resolver.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const views[] = {"locks", "stalls", "firefox", "summary", "folded"};
    CLEANUP_FD int fd = memfd_create("input", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    CLEANUP_FREE char *path = mem_format("/proc/self/fd/%d", fd);
    struct report_settings settings = {.max_traces = 1, .json = size & 1, .thread_names = size & 2};
    DESTROY(resolver)
    struct resolver *resolver = resolver_create(&(struct resolver_settings){.no_debuginfod = true});
    const struct load_request request = {
        .settings = &settings,
        .paths = &path,
        .path_count = 1,
        .builder = {.filters = &settings.filters, .resolver = resolver, .timeline = true},
    };
    CLEANUP(profile_deinit) struct profile profile = {0};
    DESTROY(error) struct error *error = load_profile(&request, &profile);
    CLEANUP_FILE FILE *out = fopen("/dev/null", "w");
    struct view_context context = {
        .settings = &settings, .profile = &profile, .resolver = resolver, .out = out};
    for (size_t i = 0; !error && profile.count && i < COUNT_OF(views); i++) {
        settings.view = view_by_name(views[i]);
        /* It may repeat a held sample a million times. */
        if (strcmp(views[i], "firefox") != 0 || profile.count < 1000)
            error_destroy(settings.view->render(&context));
    }
    return 0;
}
