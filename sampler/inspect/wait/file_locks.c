/* Waits in flock and fcntl. */
#include "sampler/inspect/wait/inquiry.h"

#include <fcntl.h>
#include <sys/file.h>

enum { I386_SETLKW64 = 14 };

bool file_lock_blocks(const struct file_lock *held, const struct file_lock *wanted)
{
    bool same_owner = held->class == LOCK_CLASS_POSIX && wanted->class == LOCK_CLASS_POSIX &&
                      held->pid == wanted->pid;
    return !held->waiting && !same_owner && held->device == wanted->device &&
           held->inode == wanted->inode &&
           (held->class == LOCK_CLASS_FLOCK) == (wanted->class == LOCK_CLASS_FLOCK) &&
           (held->exclusive || wanted->exclusive) && held->start <= wanted->end &&
           wanted->start <= held->end;
}

static bool descriptor_holds(const struct host_view *host, const struct open_file *file,
                             const struct file_identity *locked, const struct file_lock *wanted)
{
    CLEANUP_ARRAY file_lock_array locks = {0};
    struct file_identity own;
    if (host->identify_file(file->pid, file->fd, &own) && own.inode == locked->inode &&
        own.device == locked->device)
        host->list_descriptor_locks(file->pid, file->fd, &locks);
    ARRAY_FOR_EACH(held, &locks) {
        held->device = wanted->device; /* on btrfs and overlayfs, stat has another number for it */
        if (held->class != LOCK_CLASS_POSIX && file_lock_blocks(held, wanted))
            return true;
    }
    return false;
}

/* Such a lock belongs to an open file, and so to every process that has inherited it. The one that
 * the kernel names only took it, and may be long gone. */
static bool add_inheritors(const struct inquiry *inquiry, const struct file_identity *locked,
                           const struct file_lock *wanted)
{
    struct finding *finding = inquiry->finding;
    size_t count;
    const struct open_file *files =
        inquiry_open_files(inquiry, buffer_string(&finding->object), &count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        bool is_waiter = files[i].pid == inquiry->target->pid && files[i].fd == finding->wait.fd;
        if (!is_waiter && descriptor_holds(inquiry->host, &files[i], locked, wanted)) {
            inquiry_add_process(inquiry, files[i].pid);
            any = true;
        }
    }
    return any;
}

static void add_holders(const struct inquiry *inquiry, const struct file_identity *locked,
                        const struct file_lock *wanted)
{
    bool searched = false, inherited = false;
    ARRAY_FOR_EACH(held, &inquiry->host_cache->locks) {
        if (!file_lock_blocks(held, wanted))
            continue;
        if (held->class != LOCK_CLASS_POSIX && !searched) {
            inherited = add_inheritors(inquiry, locked, wanted);
            searched = true;
        }
        if (held->class != LOCK_CLASS_POSIX && inherited)
            continue;
        if (held->pid > 0)
            inquiry_add_process(inquiry, held->pid);
        if (held->pid <= 0 || held->class != LOCK_CLASS_POSIX)
            inquiry->finding->only_holders = false;
    }
}

/* In a pid namespace /proc/locks omits a lock whose taker has ended, and its waiters. */
static void add_unlisted_holders(const struct inquiry *inquiry, const struct file_identity *locked)
{
    struct file_lock wanted = {
        .class = LOCK_CLASS_FLOCK,
        .exclusive = inquiry->call->arguments[1] & LOCK_EX,
        .inode = locked->inode,
        .end = UINT64_MAX,
    };
    inquiry->finding->wait.access = wanted.exclusive ? ACCESS_WRITE : ACCESS_READ;
    add_inheritors(inquiry, locked, &wanted);
}

static bool find_class(const struct wait_call *call, enum lock_class *class)
{
    uint32_t command = (uint32_t)call->arguments[1];
    *class = call->shape == SHAPE_FLOCK ? LOCK_CLASS_FLOCK
             : command == F_OFD_SETLKW  ? LOCK_CLASS_OFD
                                        : LOCK_CLASS_POSIX;
    return *class != LOCK_CLASS_POSIX || command == F_SETLKW || command == I386_SETLKW64;
}

void inquire_file_lock(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    enum lock_class class;
    if (!find_class(inquiry->call, &class)) {
        inquire_descriptor(inquiry);
        return;
    }
    finding->wait.kind = class == LOCK_CLASS_FLOCK ? WAIT_FLOCK : WAIT_FCNTL;
    finding->wait.has_fd = finding->may_change = true;
    finding->wait.fd = (int32_t)inquiry->call->subject;
    buffer_append_string(&finding->type, class == LOCK_CLASS_OFD ? "ofd" : "");

    struct file_identity file;
    if (!inquiry_sees_host(inquiry) ||
        !inquiry->host->read_descriptor_name(inquiry->target, finding->wait.fd, &finding->object))
        return;
    if (!inquiry->host->identify_file(inquiry->tid, finding->wait.fd, &file)) {
        buffer_append_string(&finding->detail,
                             "its holder is not known: with no statx (Linux 4.11), psample asks "
                             "nothing of a file system that could hang");
        return;
    }
    host_cache_read_locks(inquiry->host_cache, inquiry->host);
    finding->only_holders = true;
    /* The table hides no user's locks, but omits those of other pid namespaces. */
    if (inquiry->host->unlisted_processes() == UNSEEN_NAMESPACE)
        finding_note_unseen(finding, UNSEEN_NAMESPACE);
    /* The kernel lists each request that waits, with its range worked out. Where several fit, the
     * holders of all are taken, which can hide a deadlock but never invent one. */
    const struct file_lock *previous = NULL;
    ARRAY_FOR_EACH(wanted, &inquiry->host_cache->locks) {
        if (!wanted->waiting || wanted->class != class || wanted->inode != file.inode ||
            (class != LOCK_CLASS_OFD && wanted->pid != inquiry->target->pid))
            continue;
        if (!previous || previous->start != wanted->start || previous->end != wanted->end ||
            previous->exclusive != wanted->exclusive || previous->device != wanted->device)
            add_holders(inquiry, &file, wanted);
        finding->wait.access = wanted->exclusive ? ACCESS_WRITE : ACCESS_READ;
        previous = wanted;
    }
    if (!previous && class == LOCK_CLASS_FLOCK)
        add_unlisted_holders(inquiry, &file);
    if (!previous && !finding->holders.count)
        buffer_append_string(&finding->detail,
                             "its holder is not known: /proc/locks is missing, or omits this lock");
}

/* Completes the request for the file of one descriptor, and returns whether a lock is in its way.
 */
static bool is_refused(const struct inquiry *inquiry, int32_t fd, struct file_identity *file,
                       struct file_lock *wanted)
{
    if (!inquiry->host->identify_file(inquiry->tid, fd, file))
        return false;
    wanted->inode = file->inode;
    ARRAY_FOR_EACH(held, &inquiry->host_cache->locks) {
        wanted->device = held->device; /* on btrfs and overlayfs, stat has another number for it */
        if (file_lock_blocks(held, wanted))
            return held->class == LOCK_CLASS_POSIX ||
                   !descriptor_holds(inquiry->host,
                                     &(struct open_file){.pid = inquiry->target->pid, .fd = fd},
                                     file, wanted);
    }
    return false;
}

/* -1 unless there is just one. */
static int32_t find_refused_descriptor(const struct inquiry *inquiry, struct file_lock wanted)
{
    enum { DESCRIPTOR_LIMIT = 4096 };
    CLEANUP_ARRAY struct id_array fds = {0};
    inquiry->host->list_descriptors(inquiry->target, &fds);
    int32_t found = -1;
    for (size_t i = 0; fds.count <= DESCRIPTOR_LIMIT && i < fds.count; i++) {
        struct file_identity file;
        if (!is_refused(inquiry, fds.items[i], &file, &wanted))
            continue;
        if (found >= 0)
            return -1;
        found = fds.items[i];
    }
    return found;
}

bool inquire_tried_file_lock(const struct inquiry *inquiry)
{
    const struct lock_try *tried = inquiry->tried;
    struct finding *finding = inquiry->finding;
    if (!inquiry->host)
        return false;
    struct file_lock wanted = {
        .class = tried->kind == TRY_FLOCK      ? LOCK_CLASS_FLOCK
                 : tried->kind == TRY_OFD_LOCK ? LOCK_CLASS_OFD
                                               : LOCK_CLASS_POSIX,
        .exclusive = tried->access == ACCESS_WRITE,
        .pid = inquiry->target->pid,
        .start = tried->first_byte,
        .end = tried->last_byte,
    };
    host_cache_read_locks(inquiry->host_cache, inquiry->host);
    int32_t fd = tried->fd >= 0 ? tried->fd : find_refused_descriptor(inquiry, wanted);
    struct file_identity file = {0};
    bool has_table = inquiry->host->lists_file_locks();
    if (fd < 0 || (has_table && !is_refused(inquiry, fd, &file, &wanted)) ||
        !inquiry->host->read_descriptor_name(inquiry->target, fd, &finding->object))
        return false;
    finding->wait.kind = wanted.class == LOCK_CLASS_FLOCK ? WAIT_FLOCK : WAIT_FCNTL;
    finding->wait.access = tried->access;
    finding->wait.has_fd = true;
    finding->wait.fd = fd;
    buffer_append_string(&finding->type, wanted.class == LOCK_CLASS_OFD ? "ofd" : "");
    add_holders(inquiry, &file, &wanted);
    if (!has_table)
        buffer_append_string(&finding->detail,
                             "whether anything holds it is not known: /proc/locks is missing");
    finding->wait.holders_inferred = tried->fd < 0 && finding->holders.count;
    return true;
}
