#include "tests/support/fleet.h"

#include "base/text.h"
#include "tests/support/children.h"

struct child *cluster_start(unsigned nodes)
{
    test_needs_root();
    if (run_shell("unshare --net --uts --pid --mount --fork ip link add type veth").status != 0)
        test_skip("network namespaces are not allowed");
    struct child *cluster = child_start("%s %u", source_path("tests/support/cluster"), nodes);
    child_expect(cluster, "ready");
    return cluster;
}

struct child *cluster_run_job(const char *hosts, unsigned ranks, const char *command)
{
    struct child *job = child_start(MPIRUN " --tag-output -H %s %s", hosts, command);
    for (unsigned ready = 0; ready < ranks;)
        ready += (unsigned)count_occurrences(child_expect(job, "["), "ready");
    return job;
}

char *ranks_program(void)
{
    return fixture_build("ranks.c", "mpicc -O2 -g");
}

/* Every host has addresses of its own. */
static void write_copy(FILE *out, const char *dump, unsigned rank, unsigned ranks)
{
    for (const char *line = dump; *line;) {
        const char *next = strchr(line, '\n') + 1;
        if (text_starts_with(line, "#: header ")) {
            const char *host = strstr(line, " host="), *after = strchr(host + 1, ' ');
            fprintf(out, "%.*s host=node%05u%.*s", (int)(host - line), line, rank,
                    (int)(next - after), after);
        } else if (text_starts_with(line, "#: launch ")) {
            int pid = (int)strcspn(line + strlen("#: launch "), " ");
            fprintf(out, "#: launch %.*s launcher=openmpi job=1 rank=%u ranks=%u\n", pid,
                    line + strlen("#: launch "), rank, ranks);
            for (unsigned side = 0; side < 2; side++) {
                unsigned peer = (rank + (side ? 1 : ranks - 1)) % ranks;
                fprintf(out,
                        "#: connection %.*s fd=%u local=10.1.%u.%u:%u remote=10.1.%u.%u:%u "
                        "has_silence=1 silent=5\n",
                        pid, line + strlen("#: launch "), 100 + side, rank / 256, rank % 256,
                        1024 + side, peer / 256, peer % 256, 1025 - side);
            }
        } else if (!text_starts_with(line, "#: connection ")) {
            fwrite(line, 1, (size_t)(next - line), out);
        }
        line = next;
    }
}

void fleet_multiply(const char *folder, unsigned hosts, const char *usual, const char *odd,
                    unsigned odd_rank)
{
    const char *dumps[] = {read_text(usual), read_text(odd)};
    run_ok("mkdir %s", folder);
    for (unsigned rank = 0; rank < hosts; rank++) {
        FILE *out = fopen(test_format("%s/node%05u.smp", folder, rank), "w");
        require(out);
        write_copy(out, dumps[rank == odd_rank], rank, hosts);
        require(fclose(out) == 0);
    }
}

json_object *fleet_judge(const char *format, ...)
{
    return report_parse(
        run_ok("psample-report --format hang --json %s", TEST_FORMAT_ARGUMENTS(format)));
}
