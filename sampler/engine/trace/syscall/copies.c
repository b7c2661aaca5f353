#include "sampler/engine/trace/syscall/copies.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Not in the headers of every kernel. */
#define PIDFS 0x50494446
#define AIO_RING 0xa10a10a1
#define SECRET_MEMORY 0x5345434d

const struct piece *copies_next(const struct copies *copies, const struct piece *piece)
{
    size_t offset =
        piece ? (size_t)((const char *)piece - copies->pieces) + piece_length(piece->size) : 0;
    if (offset + sizeof *piece > copies->size)
        return NULL;
    piece = (const struct piece *)(copies->pieces + offset);
    return piece->size <= copies->size - offset - sizeof *piece ? piece : NULL;
}

const struct piece *copies_find(const struct copies *copies, enum piece_kind kind, uint64_t key)
{
    for (; copies; copies = copies->older) {
        COPIES_FOR_EACH(piece, copies)
        {
            if (piece->kind == kind && piece->key == key)
                return piece;
        }
    }
    return NULL;
}

static const struct piece *find_memory(const struct copies *copies, uint64_t address)
{
    for (; copies; copies = copies->older) {
        COPIES_FOR_EACH(piece, copies)
        {
            if (piece->kind == copies->memory_kind && address - piece->key < piece->size)
                return piece;
        }
    }
    return NULL;
}

size_t copies_read(const struct copies *copies, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (const struct piece *piece; done < size && (piece = find_memory(copies, address + done));) {
        size_t offset = address + done - piece->key, count = MIN(size - done, piece->size - offset);
        memcpy((char *)out + done, (const char *)(piece + 1) + offset, count);
        done += count;
    }
    return done;
}

static const char *make_up_name(const struct file_piece *file, const char *name, char *room)
{
    switch (file->file_system) {
    case SOCKFS_MAGIC:
    case PIPEFS_MAGIC:
    case NSFS_MAGIC:
        snprintf(room, COPIED_PATH_SIZE, "%s:[%" PRIu64 "]",
                 file->file_system == SOCKFS_MAGIC   ? "socket"
                 : file->file_system == PIPEFS_MAGIC ? "pipe"
                                                     : name,
                 file->inode);
        return room;
    case ANON_INODE_FS_MAGIC:
        snprintf(room, COPIED_PATH_SIZE, "anon_inode:%s", name);
        return room;
    case PIDFS:
        return "anon_inode:[pidfd]";
    case TMPFS_MAGIC:
    case HUGETLBFS_MAGIC:
    case AIO_RING:
    case SECRET_MEMORY:
        snprintf(room, COPIED_PATH_SIZE, "/%s (deleted)", name);
        return room;
    default:
        return NULL;
    }
}

const char *copies_path(const struct copies *copies, enum piece_kind kind, uint64_t key,
                        char room[COPIED_PATH_SIZE])
{
    static const char deleted[] = " (deleted)";
    const struct piece *piece = copies_find(copies, kind, key);
    if (!piece || piece->size < sizeof(struct file_piece))
        return NULL;
    const struct file_piece *file = (const struct file_piece *)(piece + 1);
    const char *names = (const char *)(file + 1);
    size_t size = piece->size - sizeof *file;
    if (size + 1 + sizeof deleted > COPIED_PATH_SIZE || (size && names[size - 1]))
        return NULL;
    if (file->file_system)
        return make_up_name(file, size ? names : "", room);

    char *end = room + MAX(size, 1), *start = end;
    *end = '\0';
    if (file->is_deleted)
        memcpy(end, deleted, sizeof deleted);
    room[0] = '/';
    for (const char *name = names; name < names + size;) {
        size_t length = strlen(name);
        start -= length;
        memmove(start, name, length); /* NOLINT(bugprone-not-null-terminated-result): a part */
        *--start = '/';
        name += length + 1;
    }
    return room;
}

const char *copies_string(const struct copies *copies, enum piece_kind kind)
{
    const struct piece *piece = copies_find(copies, kind, 0);
    const char *text = piece ? (const char *)(piece + 1) : NULL;
    return text && memchr(text, '\0', piece->size) ? text : NULL;
}
