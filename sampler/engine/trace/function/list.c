/* --list-funcs */
#include "base/message.h"
#include "base/text.h"
#include "sampler/engine/trace/auxv.h"
#include "sampler/engine/trace/function/no_match.h"
#include "sampler/engine/trace/trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static struct error *scan_process(struct catalog *catalog, pid_t pid)
{
    DESTROY(target) struct target *process = NULL;
    CLEANUP_ARRAY struct loaded_files loaded = {0};
    TRY(live_target_open(pid, &process));
    return catalog_scan(catalog, process, &loaded);
}

/* With this variable, the loader maps the libraries, lists them and exits, as for ldd. */
static _Noreturn void load_command(char **command)
{
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (dup2(null, STDOUT_FILENO) >= 0 && setenv("LD_TRACE_LOADED_OBJECTS", "1", 1) == 0 &&
        ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
        execvp(command[0], command);
    _exit(errno);
}

static bool has_loader(pid_t pid)
{
    DESTROY(target) struct target *process = NULL;
    DESTROY(error) struct error *error = live_target_open(pid, &process);
    return !error && auxv_read(process, AT_BASE);
}

static struct error *scan_command(struct catalog *catalog, char **command)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        load_command(command);
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return error_from_errno(errno, "cannot run %s", command[0]);
    if (!WIFSTOPPED(status))
        return error_from_errno(WEXITSTATUS(status), "cannot run %s", command[0]);

    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
    if (has_loader(pid) && ptrace(PTRACE_CONT, pid, 0, 0) == 0)
        waitpid(pid, &status, 0);
    struct error *error = scan_process(catalog, pid);
    kill(pid, SIGKILL);
    do
        ptrace(PTRACE_CONT, pid, 0, 0);
    while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    return error;
}

static void print_function(const struct code_file *file, const struct traced_function *function)
{
    if (function->obstacle) {
        message_info("%s %s", function->name, function->obstacle);
        return;
    }
    CLEANUP_FREE char *name = text_printable(function->name);
    CLEANUP_FREE char *path = text_printable(file->path);
    CLEANUP_FREE char *symbol = text_printable(function->symbol->name);
    printf("%s\t%s\t0x%" PRIx64 "\t%s\n", name, path, function->symbol->address, symbol);
}

struct error *trace_list_functions(const struct settings *settings, const pid_t *pids,
                                   size_t pid_count)
{
    CLEANUP(catalog_deinit) struct catalog catalog;
    catalog_init(&catalog, &settings->trace);
    if (!pid_count)
        TRY(scan_command(&catalog, settings->targets.command));
    for (size_t i = 0; i < pid_count; i++)
        TRY(scan_process(&catalog, pids[i]));
    ARRAY_FOR_EACH(file, &catalog.files)
        ARRAY_FOR_EACH(function, &(*file)->functions)
            print_function(*file, function);
    if (fflush(stdout))
        return error_from_errno(errno, "cannot write the list");
    const struct function_pattern *unmatched = catalog_unmatched(&catalog);
    return unmatched ? no_match_explain(&catalog, unmatched) : NULL;
}
