#include "sampler/inspect/wait/survey.h"

#include "base/hash.h"

enum {
    NETWORK_LIMIT = 16,
    REST_PER_COST = 200, /* half a percent of a core for each table */
};

void survey_deinit(struct survey *survey)
{
    ARRAY_FOR_EACH(table, &survey->socket_tables)
        ARRAY_DEINIT(&table->sockets);
    ARRAY_DEINIT(&survey->socket_tables);
    ARRAY_DEINIT(&survey->files);
    ARRAY_DEINIT(&survey->locks);
}

static bool begin_reading(struct survey *survey, struct reading *reading)
{
    if (reading->time && reading->time >= survey->needed) {
        if (reading->time >= survey->wanted)
            return false;
        if (clock_unix() - reading->time < reading->cost * REST_PER_COST) {
            survey->stale = true;
            return false;
        }
    }
    reading->time = clock_unix();
    return true;
}

static void end_reading(struct reading *reading)
{
    reading->cost = clock_unix() - reading->time;
}

static int compare_open_files(const void *left_pointer, const void *right_pointer)
{
    const struct open_file *left = left_pointer, *right = right_pointer;
    int order = COMPARE(left->name_hash, right->name_hash);
    return order ? order : COMPARE(left->pid, right->pid);
}

const struct open_file *survey_open_files(struct survey *survey, const struct host_view *host,
                                          const char *link, size_t *count)
{
    if (begin_reading(survey, &survey->files_reading)) {
        survey->files.count = 0;
        survey->files_unseen = host->list_open_files(&survey->files);
        ARRAY_SORT(&survey->files, compare_open_files);
        end_reading(&survey->files_reading);
    }
    uint64_t hash = hash_bytes(link, strlen(link));
    size_t first = 0;
    for (size_t end = survey->files.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (survey->files.items[middle].name_hash < hash)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < survey->files.count &&
           survey->files.items[first + *count].name_hash == hash)
        ++*count;
    return *count ? &survey->files.items[first] : NULL;
}

void survey_read_locks(struct survey *survey, const struct host_view *host)
{
    if (!begin_reading(survey, &survey->locks_reading))
        return;
    survey->locks.count = 0;
    host->list_file_locks(&survey->locks);
    end_reading(&survey->locks_reading);
}

static int compare_inodes(const void *left, const void *right)
{
    return COMPARE(((const struct inet_socket *)left)->inode,
                   ((const struct inet_socket *)right)->inode);
}

static struct socket_table *find_socket_table(struct survey *survey, uint64_t network,
                                              bool datagrams)
{
    struct socket_table *oldest = NULL;
    ARRAY_FOR_EACH(table, &survey->socket_tables) {
        if (table->network == network && table->datagrams == datagrams)
            return table;
        if (!oldest || table->reading.time < oldest->reading.time)
            oldest = table;
    }
    struct socket_table fresh = {.network = network, .datagrams = datagrams};
    if (oldest && survey->socket_tables.count == NETWORK_LIMIT) {
        ARRAY_DEINIT(&oldest->sockets);
        *oldest = fresh;
        return oldest;
    }
    ARRAY_PUSH(&survey->socket_tables, fresh);
    return &survey->socket_tables.items[survey->socket_tables.count - 1];
}

const struct socket_table *survey_sockets(struct survey *survey, const struct target *process,
                                          bool datagrams)
{
    const struct host_view *host = process->ops->host;
    struct socket_table *table = find_socket_table(survey, host->network_id(process), datagrams);
    if (begin_reading(survey, &table->reading)) {
        table->sockets.count = 0;
        host->list_inet_sockets(process, datagrams, &table->sockets);
        ARRAY_SORT(&table->sockets, compare_inodes);
        end_reading(&table->reading);
    }
    return table;
}

const struct inet_socket *socket_table_find(const struct socket_table *table, uint64_t inode)
{
    struct inet_socket key = {.inode = inode};
    return table->sockets.count ? bsearch(&key, table->sockets.items, table->sockets.count,
                                          sizeof key, compare_inodes)
                                : NULL;
}
