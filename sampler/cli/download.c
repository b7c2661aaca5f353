#include "sampler/cli/download.h"

#include "base/file.h"
#include "base/message.h"
#include "sampler/cli/report_pipe.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#define FETCHER "psample-resolve"
enum { ANSWER_LIMIT = 16 << 20, DOWNLOAD_LIMIT = 4096 };

/* An errno value, or 0. */
static int run_for_output(const char *path, const char **arguments, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    CLEANUP_FD int reader = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid;
    int failure = posix_spawn(&pid, path, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure)
        return failure;
    failure = file_read_all(reader, ANSWER_LIMIT, output) ? 0 : errno;
    cleanup_fd(&reader);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return failure;
}

void download_binaries(struct core_binaries *binaries, const struct core_file *core)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    CLEANUP_ARRAY ARRAY(struct core_binary *) wanted = {0};
    CLEANUP_ARRAY ARRAY(const char *) arguments = {0};
    ARRAY_PUSH(&arguments, FETCHER);
    ARRAY_PUSH(&arguments, "--find-binary");
    ARRAY_FOR_EACH(binary, &binaries->list) {
        if (binary->may_be_code && binary->build_id && !binary->image &&
            wanted.count < DOWNLOAD_LIMIT) {
            ARRAY_PUSH(&wanted, binary);
            ARRAY_PUSH(&arguments, binary->build_id);
        }
    }
    ARRAY_PUSH(&arguments, NULL);
    if (!wanted.count || !servers || !*servers)
        return;
    CLEANUP_FREE char *fetcher = find_companion(FETCHER);
    CLEANUP(buffer_deinit) struct buffer paths = {0};
    int failure = fetcher ? run_for_output(fetcher, arguments.items, &paths) : ENOENT;
    if (failure)
        message_warning("debuginfod was not asked: cannot run " FETCHER ": %s", strerror(failure));
    char *rest = buffer_string(&paths);
    ARRAY_FOR_EACH(binary, &wanted) {
        const char *path = strsep(&rest, "\n");
        if (path && *path)
            core_binary_try(*binary, core, -1, path);
    }
}
