#include "tests/support/imported.h"

#include "report/import/exec_filter.h"
#include "report/import/import.h"

#include <inttypes.h>
#include <sys/stat.h>

struct transcript {
    struct buffer text;
    int64_t start;
};

static void put_syscall(struct transcript *transcript, const struct syscall_record *call)
{
    struct buffer *out = &transcript->text;
    buffer_printf(out, "%d/%d %s(%s) = %s @%" PRId64 " +", call->pid, call->tid, call->name,
                  call->arguments, call->result, (call->time - transcript->start) / NS_PER_US);
    if (call->duration < 0)
        buffer_append_char(out, '?');
    else
        buffer_append_decimal(out, call->duration / NS_PER_US);
    buffer_printf(out, "%s%s\n", call->unfinished ? " unfinished" : "",
                  call->under_way ? " under-way" : "");
}

static struct error *put_record(void *context, const struct record *record)
{
    struct transcript *transcript = context;
    struct buffer *out = &transcript->text;
    if (record->kind == RECORD_HEADER) {
        transcript->start = record->header.time;
        buffer_printf(out, "header %s\n", record->header.source);
    } else if (record->kind == RECORD_SYSCALL) {
        put_syscall(transcript, &record->syscall);
    } else if (record->kind == RECORD_SIGNAL) {
        const struct signal_record *signal = &record->signal;
        buffer_printf(out, "%d/%d signal %s %s @%" PRId64 "\n", signal->pid, signal->tid,
                      signal->name, signal->details,
                      (signal->time - transcript->start) / NS_PER_US);
    } else if (record->kind == RECORD_SYSCALL_FRAME) {
        const struct syscall_frame_record *frame = &record->syscall_frame;
        buffer_printf(out, "%d/%d frame %s in %s\n", frame->pid, frame->tid,
                      frame->function ? frame->function : "?", frame->module);
    } else if (record->kind == RECORD_SPAWN) {
        const struct spawn_record *spawn = &record->spawn;
        buffer_printf(out, "%d/%d spawn %d/%d\n", spawn->pid, spawn->tid, spawn->child_pid,
                      spawn->child_tid);
    } else if (record->kind == RECORD_EXEC) {
        buffer_printf(out, "%d exec %s\n", record->exec.pid, record->exec.path);
    } else if (record->kind == RECORD_EXIT) {
        buffer_printf(out, record->exit.has_status ? "%d/%d exit %#x\n" : "%d/%d exit\n",
                      record->exit.pid, record->exit.tid, record->exit.status);
    } else if (record->kind == RECORD_THREAD && record->thread.name) {
        buffer_printf(out, "%d/%d named %s\n", record->thread.pid, record->thread.tid,
                      record->thread.name);
    } else if (record->kind == RECORD_PROCESS && record->process.parent) {
        buffer_printf(out, "%d parent %d\n", record->process.pid, record->process.parent);
    } else if (record->kind == RECORD_NOTE) {
        buffer_printf(out, "note %s %" PRIu64 " %s\n", record->note.topic, record->note.count,
                      record->note.text);
    }
    return NULL;
}

static struct error *run_importer(char *path, const struct record_sink *sink)
{
    struct stat status = {0};
    DESTROY(lines) struct lines *lines = NULL;
    uint64_t traces_seen = 0;
    struct import_source source = {.settings = &(struct report_settings){.max_traces = UINT64_MAX},
                                   .paths = &path,
                                   .path_count = 1,
                                   .paths_used = 1,
                                   .head = "",
                                   .traces_seen = &traces_seen};
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) {
        size_t size;
        TRY(lines_open(path, &lines));
        TRY(lines_peek(lines, 1 << 16, &source.head, &size));
    }
    source.lines = lines;
    source.is_directory = S_ISDIR(status.st_mode);
    if (strace_importer.recognize(&source))
        return strace_importer.run(&source, sink);
    return ctf_importer.recognize(&source) ? ctf_importer.run(&source, sink)
                                           : error_create("not recognised");
}

char *imported(const char *path, const char *exec_name)
{
    struct transcript transcript = {0};
    buffer_append_char(&transcript.text, '\n');
    struct record_sink sink = {put_record, &transcript};
    DESTROY(exec_filter)
    struct exec_filter *filter = exec_name ? exec_filter_create(exec_name, &sink) : NULL;
    DESTROY(error)
    struct error *error =
        run_importer(test_format("%s", path), filter ? exec_filter_sink(filter) : &sink);
    if (!error && filter)
        error = exec_filter_finish(filter);
    if (error)
        buffer_printf(&transcript.text, "error %s\n", error->message);
    return test_own(buffer_take(&transcript.text));
}

char *imported_text(const char *log, const char *exec_name)
{
    write_text("log", log);
    return imported("log", exec_name);
}

/* The "pid/tid" that starts the first line with the part. */
static void ids_of(const char *text, const char *part, int ids[2])
{
    const char *line = strstr(text, part);
    if (!line)
        test_fail("no %s in: %s", part, text);
    while (line[-1] != '\n')
        line--;
    char *slash;
    ids[0] = (int)strtol(line, &slash, 10);
    ids[1] = (int)strtol(slash + 1, NULL, 10);
}

static void assert_calls(const char *text, const int ids[2], const char *call, size_t count)
{
    size_t found = count_occurrences(text, test_format("\n%d/%d %s", ids[0], ids[1], call));
    if (found != count || count_occurrences(text, test_format(" %s", call)) != count)
        test_fail("%zu, not %zu, of %s in: %s", found, count, call, text);
}

static void assert_children_imported(const char *path, const char *text, const int first[2])
{
    int worker[2], child[2], idler[2];
    ids_of(text, " getuid(", worker);
    ids_of(text, " getgid(", child);
    ids_of(text, " geteuid(", idler);
    assert_calls(text, worker, "getuid() = ", 7);
    assert_calls(text, child, "getgid() = ", 2);
    /* aarch64 has only the second call, whose first argument strace may give a path. */
    const char *found = strstr(text, " faccessat(AT_FDCWD");
    const char *access =
        found ? test_format("%.*s", (int)strcspn(found + 1, "\""), found + 1) : "access(";
    assert_calls(text, child,
                 test_format("%s\"no (such) = \\\"file\\\"\", R_OK) = -1 ENOENT (No such", access),
                 5);
    assert_calls(text, idler, "geteuid() = ", 4);
    require(worker[0] == first[0] && worker[1] != first[1]);
    require(child[0] == child[1] && child[0] != first[0]);
    require(idler[0] == child[0] && idler[1] != child[1]);
    assert_contains(text, test_format("\n%d parent %d\n", child[0], first[0]));
    assert_contains(text, test_format("\n%d/%d named helper\n", idler[0], idler[1]));
    assert_int_equal(count_occurrences(text, " spawn "), 3);
    assert_int_equal(count_occurrences(text, " exit\n") + count_occurrences(text, " exit 0"), 4);

    const char *tree = imported(path, "helper");
    assert_int_equal(count_occurrences(tree, " execve("), 1);
    assert_int_equal(count_occurrences(tree, " geteuid("), 4);
    assert_int_equal(count_occurrences(tree, " exit_group("), 1);
    assert_lacks(tree, " getgid(");
    assert_lacks(tree, test_format("\n%d/", first[0]));
}

void assert_family_imported(const char *path, bool follows_children)
{
    const char *text = imported(path, NULL);
    int first[2];
    assert_lacks(text, "\nerror ");
    ids_of(text, " getppid(", first);
    require(first[0] > 0 && first[0] == first[1]);
    assert_calls(text, first, "getppid() = ", 3);
    assert_calls(text, first, "execve(\"./family\", ", 1);
    assert_calls(text, first, "wait4(", 1);
    assert_calls(text, first, "signal SIGUSR1 {si_signo=SIGUSR1, ", 1);
    assert_lacks(text, "under-way");
    assert_lacks(text, "strace: ");
    assert_lacks(text, " read(");
    if (strstr(text, " write(")) {
        assert_matches(text, " write\\(2(<.*>)?, \"42 done, \", 9\\) = 9 ");
        assert_matches(text, " write\\(2(<.*>)?, \"f\\(x\\) = 5.nread\\(3, .\".n\", 19\\) = 19 ");
    }
    if (follows_children)
        assert_children_imported(path, text, first);
}
