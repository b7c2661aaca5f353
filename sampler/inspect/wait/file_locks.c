/* Waits in flock and fcntl. */
#include "sampler/inspect/wait/inquiry.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { FD_INFO_SIZE_LIMIT = 16 << 20, I386_SETLKW64 = 14 };

static bool descriptor_is_of(const struct open_file *file, const struct statx *locked)
{
    struct statx own;
    return stat_descriptor(file->pid, file->fd, 0, &own) && own.stx_ino == locked->stx_ino &&
           own.stx_dev_major == locked->stx_dev_major && own.stx_dev_minor == locked->stx_dev_minor;
}

/* The descriptor is known to be of the wanted file. */
static bool descriptor_holds(const struct open_file *file, const struct file_lock *wanted)
{
    CLEANUP(buffer_deinit) struct buffer info = {0};
    CLEANUP_FREE char *path = mem_format("/proc/%d/fdinfo/%d", file->pid, file->fd);
    if (!file_read_at(AT_FDCWD, path, FD_INFO_SIZE_LIMIT, &info))
        return false;
    for (const char *cursor = buffer_string(&info); (cursor = table_value(cursor, "lock:"));) {
        struct file_lock held;
        if (!file_lock_parse(cursor, &held) || held.class == LOCK_CLASS_POSIX)
            continue;
        held.device = wanted->device; /* on btrfs and overlayfs, stat has another number for it */
        if (file_lock_blocks(&held, wanted))
            return true;
    }
    return false;
}

/* Such a lock belongs to an open file, and so to every process that has inherited it. The one that
 * the kernel names only took it, and may be long gone. */
static bool add_inheritors(const struct inquiry *inquiry, const struct statx *locked,
                           const struct file_lock *wanted)
{
    struct finding *finding = inquiry->finding;
    size_t count;
    const struct open_file *files =
        inquiry_open_files(inquiry, buffer_string(&finding->object), &count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        bool is_waiter = files[i].pid == inquiry->process->pid && files[i].fd == finding->fd;
        if (!is_waiter && descriptor_is_of(&files[i], locked) &&
            descriptor_holds(&files[i], wanted)) {
            finding_add_process(finding, files[i].pid);
            any = true;
        }
    }
    return any;
}

static void add_holders(const struct inquiry *inquiry, const struct statx *locked,
                        const struct file_lock *wanted)
{
    bool searched = false, inherited = false;
    ARRAY_FOR_EACH(held, &inquiry->survey->locks) {
        if (!file_lock_blocks(held, wanted))
            continue;
        if (held->class != LOCK_CLASS_POSIX && !searched) {
            inherited = add_inheritors(inquiry, locked, wanted);
            searched = true;
        }
        if (held->class != LOCK_CLASS_POSIX && inherited)
            continue;
        if (held->pid > 0)
            finding_add_process(inquiry->finding, held->pid);
        if (held->pid <= 0 || held->class != LOCK_CLASS_POSIX)
            inquiry->finding->only_holders = false;
    }
}

/* In a pid namespace /proc/locks omits a lock whose taker has ended, and its waiters. */
static void add_unlisted_holders(const struct inquiry *inquiry, const struct statx *locked)
{
    struct file_lock wanted = {
        .class = LOCK_CLASS_FLOCK,
        .exclusive = inquiry->call->arguments[1] & LOCK_EX,
        .inode = locked->stx_ino,
        .end = UINT64_MAX,
    };
    inquiry->finding->access = wanted.exclusive ? ACCESS_WRITE : ACCESS_READ;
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
    finding->kind = class == LOCK_CLASS_FLOCK ? WAIT_FLOCK : WAIT_FCNTL;
    finding->has_fd = finding->may_change = true;
    finding->fd = (int32_t)inquiry->call->subject;
    buffer_append_string(&finding->type, class == LOCK_CLASS_OFD ? "ofd" : "");

    struct statx file;
    if (!inquiry_read_fd_link(inquiry, finding->fd, &finding->object) ||
        !stat_descriptor(inquiry->tid, finding->fd, 0, &file))
        return;
    survey_read_locks(inquiry->survey);
    finding->only_holders = true;
    /* The table hides no user's locks, but omits those of other pid namespaces. */
    if (survey_unlisted() == UNSEEN_NAMESPACE)
        finding_note_unseen(finding, UNSEEN_NAMESPACE);
    /* The kernel lists each request that waits, with its range worked out. Where several fit, the
     * holders of all are taken, which can hide a deadlock but never invent one. */
    const struct file_lock *previous = NULL;
    ARRAY_FOR_EACH(wanted, &inquiry->survey->locks) {
        if (!wanted->waiting || wanted->class != class || wanted->inode != file.stx_ino ||
            (class != LOCK_CLASS_OFD && wanted->pid != inquiry->process->pid))
            continue;
        if (!previous || previous->start != wanted->start || previous->end != wanted->end ||
            previous->exclusive != wanted->exclusive || previous->device != wanted->device)
            add_holders(inquiry, &file, wanted);
        finding->access = wanted->exclusive ? ACCESS_WRITE : ACCESS_READ;
        previous = wanted;
    }
    if (!previous && class == LOCK_CLASS_FLOCK)
        add_unlisted_holders(inquiry, &file);
}
