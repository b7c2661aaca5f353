#include "sampler/inspect/wait/host_cache.h"

#include "base/hash.h"

enum {
    NETWORK_LIMIT = 16,
    REST_PER_COST = 200, /* half a percent of a core for each table */
};

void host_cache_deinit(struct host_cache *cache)
{
    ARRAY_FOR_EACH(table, &cache->socket_tables)
        ARRAY_DEINIT(&table->sockets);
    ARRAY_DEINIT(&cache->socket_tables);
    ARRAY_DEINIT(&cache->files);
    ARRAY_DEINIT(&cache->locks);
}

static bool begin_reading(struct host_cache *cache, struct table_read *reading)
{
    if (reading->time && reading->time >= cache->needed) {
        if (reading->time >= cache->wanted)
            return false;
        if (clock_unix() - reading->time < reading->cost * REST_PER_COST) {
            cache->stale = true;
            return false;
        }
    }
    reading->time = clock_unix();
    return true;
}

static void end_reading(struct table_read *reading)
{
    reading->cost = clock_unix() - reading->time;
}

static int compare_open_files(const void *left_pointer, const void *right_pointer)
{
    const struct open_file *left = left_pointer, *right = right_pointer;
    int order = COMPARE(left->name_hash, right->name_hash);
    return order ? order : COMPARE(left->pid, right->pid);
}

const struct open_file *host_cache_open_files(struct host_cache *cache,
                                              const struct host_view *host, const char *link,
                                              size_t *count)
{
    if (begin_reading(cache, &cache->files_reading)) {
        cache->files.count = 0;
        cache->files_unseen = host->list_open_files(&cache->files);
        ARRAY_SORT(&cache->files, compare_open_files);
        end_reading(&cache->files_reading);
    }
    uint64_t hash = hash_bytes(link, strlen(link));
    size_t first = 0;
    for (size_t end = cache->files.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (cache->files.items[middle].name_hash < hash)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < cache->files.count &&
           cache->files.items[first + *count].name_hash == hash)
        ++*count;
    return *count ? &cache->files.items[first] : NULL;
}

void host_cache_read_locks(struct host_cache *cache, const struct host_view *host)
{
    if (!begin_reading(cache, &cache->locks_reading))
        return;
    cache->locks.count = 0;
    host->list_file_locks(&cache->locks);
    end_reading(&cache->locks_reading);
}

static int compare_inodes(const void *left, const void *right)
{
    return COMPARE(((const struct inet_socket *)left)->inode,
                   ((const struct inet_socket *)right)->inode);
}

static struct socket_table *find_socket_table(struct host_cache *cache, uint64_t network,
                                              bool datagrams)
{
    struct socket_table *oldest = NULL;
    ARRAY_FOR_EACH(table, &cache->socket_tables) {
        if (table->network == network && table->datagrams == datagrams)
            return table;
        if (!oldest || table->reading.time < oldest->reading.time)
            oldest = table;
    }
    struct socket_table fresh = {.network = network, .datagrams = datagrams};
    if (oldest && cache->socket_tables.count == NETWORK_LIMIT) {
        ARRAY_DEINIT(&oldest->sockets);
        *oldest = fresh;
        return oldest;
    }
    ARRAY_PUSH(&cache->socket_tables, fresh);
    return &cache->socket_tables.items[cache->socket_tables.count - 1];
}

const struct socket_table *host_cache_sockets(struct host_cache *cache,
                                              const struct target *process, uint64_t network,
                                              bool datagrams)
{
    const struct host_view *host = process->ops->host;
    struct socket_table *table = find_socket_table(cache, network, datagrams);
    if (begin_reading(cache, &table->reading)) {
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
