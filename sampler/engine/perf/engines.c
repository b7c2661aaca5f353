#include "sampler/engine/perf/engines.h"

#include "base/clock.h"
#include "sampler/engine/perf/events.h"

#include <poll.h>

struct error *perf_engine_create(const struct engine_host *host, struct engine **engine)
{
    bool with_kernel;
    TRY(perf_check_access(&with_kernel));
    if (host->settings->sampling.event || host->settings->targets.machine_wide)
        return perf_event_engine_create(host, with_kernel, engine);
    return perf_wall_engine_create(host, with_kernel, engine);
}

bool perf_engine_sleep(const struct engine_host *host, int fd, int64_t until)
{
    struct pollfd watched[] = {{.fd = host->wake_fd, .events = POLLIN},
                               {.fd = fd, .events = POLLIN}};
    struct timespec timeout = timespec_from_ns(until - clock_monotonic());
    return ppoll(watched, COUNT_OF(watched), &timeout, NULL) >= 0 && !watched[0].revents;
}

void perf_engine_note(const struct engine_host *host, const char *topic, uint64_t count,
                      const char *text)
{
    struct record record = {
        .kind = RECORD_NOTE,
        .note = {.time = clock_unix(), .topic = topic, .count = count, .text = text}};
    if (count)
        pipeline_post_record(host->pipeline, &record);
}
