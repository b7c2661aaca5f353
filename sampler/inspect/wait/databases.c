/* Waits for a database's own locks, which look like idling to the kernel. */
#include "sampler/inspect/wait/inquiry.h"
#include "sampler/inspect/wait/landmarks.h"

enum { DESCRIPTOR_LIMIT = 4096, SIBLING_LIMIT = 4096 };

bool call_wants_database_lock(const struct wait_call *call)
{
    uint32_t found = call->landmarks;
    switch (call->shape) {
    case SHAPE_EPOLL:
    case SHAPE_POLL:
        return has_landmark(found, LANDMARK_POSTGRES_LOCK);
    case SHAPE_FUTEX:
        /* An untimed one there is for a mutex. */
        return call->timed && (has_landmark(found, LANDMARK_INNODB_LOCK) ||
                               has_landmark(found, LANDMARK_METADATA_LOCK));
    case SHAPE_SLEEP:
        return has_landmark(found, LANDMARK_SQLITE);
    default:
        return false;
    }
}

/* A backend's title is "postgres: USER DATABASE CLIENT ACTIVITY", and ends in "waiting" while it
 * waits for a lock. One that is plain idle is in no transaction. */
static pid_t find_only_transaction(const struct inquiry *inquiry)
{
    const struct host_view *host = inquiry->host;
    struct thread_stat stat;
    DESTROY(target)
    struct target *postmaster =
        host->read_stat_of(inquiry->target->pid, &stat) ? host->open_process(stat.parent) : NULL;
    CLEANUP_ARRAY struct id_array siblings = {0};
    if (!postmaster || !host->list_children(postmaster, postmaster->pid, &siblings) ||
        siblings.count > SIBLING_LIMIT)
        return 0;
    CLEANUP(buffer_deinit) struct buffer title = {0};
    pid_t found = 0;
    ARRAY_FOR_EACH(pid, &siblings) {
        if (*pid == inquiry->target->pid || !host->read_title_of(*pid, &title))
            continue;
        const char *text = buffer_string(&title);
        bool has_client = strstr(text, " [local] ") || strstr(text, ") ");
        if (!has_client || text_ends_with(text, " idle") || text_ends_with(text, " waiting") ||
            strstr(text, " walsender "))
            continue;
        if (found || !strstr(text, " idle in transaction"))
            return 0;
        found = *pid;
    }
    return found;
}

static void inquire_postgres(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    buffer_append_string(&finding->type, "a PostgreSQL lock");
    pid_t holder = inquiry->host ? find_only_transaction(inquiry) : 0;
    if (holder) {
        inquiry_add_process(inquiry, holder);
        finding->wait.holders_inferred = true;
        buffer_append_string(&finding->detail,
                             "that backend alone is idle in a transaction; to be sure, ask: ");
    } else {
        buffer_append_string(&finding->detail, "this names the holder: ");
    }
    pid_t inner = inner_tid_of(inquiry->target, inquiry->tid);
    buffer_printf(&finding->detail,
                  "SELECT pid, state, query FROM pg_stat_activity "
                  "WHERE pid = ANY(pg_blocking_pids(%d))",
                  inner ? inner : inquiry->tid);
}

static void inquire_mariadb(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    bool on_row = has_landmark(inquiry->call->landmarks, LANDMARK_INNODB_LOCK);
    buffer_append_string(&finding->type, on_row ? "an InnoDB row lock" : "a metadata lock");
    buffer_printf(&finding->detail, "this names the holder: SELECT * FROM sys.%s",
                  on_row ? "innodb_lock_waits" : "schema_table_lock_waits");
}

/* What is locked of one file, by the target and by others. */
struct file_claims {
    bool own_write, other_write, other_read;
};

static bool is_on_file(const struct file_lock *lock, const struct file_identity *file)
{
    return !lock->waiting && lock->class != LOCK_CLASS_FLOCK && lock->inode == file->inode;
}

static struct file_claims find_claims(const struct inquiry *inquiry,
                                      const struct file_identity *file)
{
    struct file_claims claims = {0};
    ARRAY_FOR_EACH(lock, &inquiry->host_cache->locks) {
        if (!is_on_file(lock, file))
            continue;
        bool is_own = lock->pid == inquiry->target->pid;
        claims.own_write |= is_own && lock->exclusive;
        claims.other_write |= !is_own && lock->exclusive;
        claims.other_read |= !is_own && !lock->exclusive;
    }
    return claims;
}

/* sqlite tries a lock and sleeps. It is behind a writer, or is a writer behind readers. In WAL mode
 * the locks are on the -shm file, and readers hold up no writer. */
static void find_sqlite_file(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    CLEANUP_ARRAY struct id_array fds = {0};
    inquiry->host->list_descriptors(inquiry->target, &fds);
    host_cache_read_locks(inquiry->host_cache, inquiry->host);
    struct file_identity file, locked = {0};
    int32_t locked_fd = -1;
    for (size_t i = 0; i < fds.count && i < DESCRIPTOR_LIMIT; i++) {
        if (!inquiry->host->identify_file(inquiry->tid, fds.items[i], &file) ||
            file.inode == locked.inode)
            continue;
        struct file_claims claims = find_claims(inquiry, &file);
        if (!claims.own_write && !claims.other_write)
            continue;
        if (locked_fd >= 0)
            return;
        locked = file;
        locked_fd = fds.items[i];
    }
    if (locked_fd < 0 ||
        !inquiry->host->read_descriptor_name(inquiry->target, locked_fd, &finding->object))
        return;
    bool has_log = text_ends_with(buffer_string(&finding->object), "-shm");
    bool behind_writer = find_claims(inquiry, &locked).other_write;
    finding->object.length -= has_log ? strlen("-shm") : 0;
    finding->wait.needs_all_holders = true;
    ARRAY_FOR_EACH(lock, &inquiry->host_cache->locks) {
        if (is_on_file(lock, &locked) && lock->pid > 0 && lock->pid != inquiry->target->pid &&
            (behind_writer ? lock->exclusive : !has_log))
            inquiry_add_process(inquiry, lock->pid);
    }
    finding->wait.holders_inferred = finding->holders.count > 0;
    if (!finding->holders.count)
        buffer_append_string(&finding->detail, "; another connection of this process may hold it");
}

void inquire_database_lock(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    finding->may_change = true;
    if (inquiry->call->shape == SHAPE_SLEEP) {
        finding->wait.kind = WAIT_FCNTL;
        finding->wait.retries = true;
        buffer_append_string(&finding->detail, "sqlite's busy handler sleeps and tries again");
        if (inquiry_sees_host(inquiry))
            find_sqlite_file(inquiry);
        return;
    }
    finding->wait.kind = WAIT_SERVER_LOCK;
    if (inquiry->call->shape == SHAPE_FUTEX)
        inquire_mariadb(inquiry);
    else
        inquire_postgres(inquiry);
}
