#include "tests/support/cores.h"

#include "base/cleanup.h"
#include "tests/support/children.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

char *core_by_gcore(pid_t pid)
{
    run_ok("gcore -o gcore %d", pid);
    return test_format("gcore.%d", pid);
}

bool kernel_writes_cores(void)
{
    struct rlimit limit;
    const char *pattern = read_text("/proc/sys/kernel/core_pattern");
    return strncmp(pattern, "core", 4) == 0 && !strchr(pattern, '/') &&
           getrlimit(RLIMIT_CORE, &limit) == 0 && limit.rlim_max == RLIM_INFINITY;
}

static void bring_end(struct child *child, int signal)
{
    if (signal)
        require(kill(child->pid, signal) == 0);
    else
        child_send(child, "\n");
}

char *core_at_end(struct child *child, int signal)
{
    char *path = test_format("ended.%d", child->pid);
    if (!kernel_writes_cores()) {
        struct child *gdb =
            child_start("gdb -nx -q -batch -p %d -ex 'shell echo attached' -ex continue "
                        "-ex 'gcore %s' -ex kill",
                        child->pid, path);
        child_expect(gdb, "attached");
        await_quiet(child->pid);
        bring_end(child, signal);
        assert_int_equal(child_wait(gdb).status, 0);
        return path;
    }
    require(prlimit(child->pid, RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY},
                    NULL) == 0);
    bring_end(child, signal);
    WAIT_UNTIL(strstr(read_text(test_format("/proc/%d/status", child->pid)), "State:\tZ") &&
               strstr(read_text(test_format("/proc/%d/status", child->pid)), "Threads:\t1\n"));
    run_ok("mv core* %s", path);
    return path;
}

void core_add_hole(const char *path, uint64_t size)
{
    CLEANUP_FD int fd = open(path, O_RDWR);
    Elf64_Ehdr header;
    require(pread(fd, &header, sizeof header, 0) == sizeof header);
    uint64_t end = (uint64_t)lseek(fd, 0, SEEK_END);
    size_t table_size = header.e_phnum * sizeof(Elf64_Phdr);
    Elf64_Phdr *table = test_own(mem_alloc(table_size + sizeof *table));
    require(pread(fd, table, table_size, (off_t)header.e_phoff) == (ssize_t)table_size);
    table[header.e_phnum++] = (Elf64_Phdr){.p_type = PT_LOAD,
                                           .p_flags = PF_R | PF_W,
                                           .p_offset = end,
                                           .p_vaddr = UINT64_C(1) << 40,
                                           .p_filesz = size,
                                           .p_memsz = size};
    header.e_phoff = end + size;
    require(pwrite(fd, table, table_size + sizeof *table, (off_t)header.e_phoff) > 0 &&
            pwrite(fd, &header, sizeof header, 0) == sizeof header);
}

json_object *core_report(const char *format, ...)
{
    return report_parse(run_ok("psample --dump --json --core %s", TEST_FORMAT_ARGUMENTS(format)));
}

json_object *report_thread_with_id(json_object *report, const char *tid)
{
    json_object *threads = report_value(report, "threads");
    for (size_t i = 0; i < json_object_array_length(threads); i++) {
        json_object *thread = json_object_array_get_idx(threads, i);
        if (strcmp(report_text(thread, "tid"), tid) == 0)
            return thread;
    }
    return NULL;
}
