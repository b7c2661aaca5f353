/* Arbitrary bytes as a core file, through the unwinder and the wait inquiry to a recording. */
#include "base/file.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/record/recorder.h"
#include "sampler/rounds/core_round.h"

#include <assert.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct settings settings = {
        .sampling.max_frames = 200, .hang.dump = true, .ready_fd = -1};
    int fd = memfd_create("core", MFD_CLOEXEC);
    if (fd < 0 || !file_write_all(fd, data, size))
        abort();
    DESTROY(core_target) struct core_target *core = NULL;
    DESTROY(error) struct error *refusal = core_target_open(fd, &(struct core_request){0}, &core);
    if (refusal)
        return 0;
    CLEANUP(control_deinit) struct control control = {0};
    DESTROY(output) struct output *output = NULL;
    if (control_init(&control) || output_create(&settings, &control.give_up, &output))
        abort();
    struct recorder_host host = {.settings = &settings,
                                 .pipeline = pipeline_create(),
                                 .output = output,
                                 .control = &control};
    core_round_post(core, host.pipeline);
    if (recorder_run(&host))
        abort();
    pipeline_destroy(host.pipeline);
    assert(control.stacks == core->file.threads.count);
    return 0;
}
