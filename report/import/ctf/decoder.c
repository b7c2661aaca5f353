#include "report/import/ctf/event.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { PIPE_SIZE = 1 << 20, EVENT_SIZE_LIMIT = 1 << 20 };

static _Noreturn void decode_one(const char *directory, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char space[1 << 16];
    FILE *out = fdopen(fd, "w");
    if (!out || setvbuf(out, space, _IOFBF, sizeof space) != 0)
        _exit(EXIT_FAILURE);
    ctf_decode(directory, out);
    _exit(fflush(out) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Forks for each trace in turn, so that none starts with the memory that the report has by then. */
static _Noreturn void decode_all(char *const *directories, size_t count, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* The library's own messages quote the trace, unescaped. */
    int nowhere = open("/dev/null", O_WRONLY);
    bool ok = dup2(nowhere, STDOUT_FILENO) >= 0 && dup2(nowhere, STDERR_FILENO) >= 0;
    for (size_t i = 0; ok && i < count; i++) {
        int status;
        pid_t pid = fork();
        if (pid == 0)
            decode_one(directories[i], fd);
        ok = pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
    }
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct error *ctf_decoder_init(struct ctf_decoder *decoder, char *const *directories, size_t count)
{
    *decoder = (struct ctf_decoder){0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(errno, "cannot make a pipe");
    CLEANUP_FD int reading = ends[0], writing = ends[1];
    fcntl(writing, F_SETPIPE_SZ, PIPE_SIZE);
    pid_t pid = fork();
    if (pid < 0)
        return error_from_errno(errno, "cannot start the decoder");
    if (pid == 0) {
        close(reading);
        decode_all(directories, count, writing);
    }
    decoder->pid = pid;
    decoder->traces_left = count;
    if (!(decoder->in = fdopen(reading, "r")))
        return error_from_errno(errno, "cannot read from the decoder");
    take_fd(&reading);
    return NULL;
}

void ctf_decoder_deinit(struct ctf_decoder *decoder)
{
    cleanup_file(&decoder->in);
    if (decoder->pid > 0) {
        if (decoder->traces_left)
            kill(decoder->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(decoder->pid, NULL, 0));
    }
}

struct error *ctf_decoder_next(struct ctf_decoder *decoder, struct ctf_event **result)
{
    *result = NULL;
    uint32_t size;
    if (fread(&size, sizeof size, 1, decoder->in) == 1 && size > sizeof(struct ctf_event) &&
        size <= EVENT_SIZE_LIMIT) {
        CLEANUP_FREE struct ctf_event *event = mem_alloc(size);
        event->size = size;
        if (fread((char *)event + sizeof size, size - sizeof size, 1, decoder->in) == 1) {
            if (event->kind == CTF_FAILURE)
                return error_create("%s", ctf_event_text(event));
            if (event->kind == CTF_END)
                decoder->traces_left--;
            else
                *result = TAKE(event);
            return NULL;
        }
    }
    return error_create("libbabeltrace2 crashed or hung on this trace, which is probably damaged");
}
