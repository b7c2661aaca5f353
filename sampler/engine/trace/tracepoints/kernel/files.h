/* The names of open files and of mappings, as /proc would give them. */
#pragma once

#include "sampler/engine/trace/tracepoints/kernel/output.h"

#include <linux/magic.h>

enum { NAME_SIZE = 256, DEPTH_LIMIT = 128 };
enum step_outcome { WALK_GOES_ON, WALK_IS_DONE, WALK_FAILED };

static __always_inline bool add_name(struct draft *draft, const void *name)
{
    uint64_t size = draft->walk.size;
    PIN(size);
    if (size > STRING_LIMIT)
        return false;
    long added = bpf_probe_read_kernel_str((char *)(next_piece(draft) + 1) + size, NAME_SIZE, name);
    draft->walk.size += (uint32_t)added;
    return added > 0 && added <= NAME_SIZE;
}

static __always_inline struct mount *mount_of(uint64_t vfsmount)
{
    return (struct mount *)(vfsmount - bpf_core_field_offset(struct mount, mnt));
}

SEPARATE walk_up(struct draft *draft)
{
    if (!draft)
        return WALK_FAILED;
    struct mount *mount = draft->walk.mount;
    struct dentry *dentry = draft->walk.dentry;
    if ((uint64_t)dentry == state.root_dentry && mount == mount_of(state.root_mount))
        return WALK_IS_DONE;
    if (dentry == draft->walk.mount_root) {
        struct mount *above = BPF_CORE_READ(mount, mnt_parent);
        if (above == mount)
            return WALK_IS_DONE;
        draft->walk.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        draft->walk.mount = above;
        draft->walk.mount_root = BPF_CORE_READ(above, mnt.mnt_root);
        return WALK_GOES_ON;
    }
    struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
    draft->walk.dentry = parent;
    return parent != dentry && add_name(draft, BPF_CORE_READ(dentry, d_name.name)) ? WALK_GOES_ON
                                                                                   : WALK_FAILED;
}

/* Sockets, pipes and the like. */
static __always_inline bool describe_made_up_file(struct draft *draft, struct file_piece *piece,
                                                  struct dentry *dentry)
{
    struct inode *inode = BPF_CORE_READ(dentry, d_inode);
    piece->inode = BPF_CORE_READ(inode, i_ino);
    piece->file_system = (uint32_t)BPF_CORE_READ(inode, i_sb, s_magic);
    if (piece->file_system == SOCKFS_MAGIC || piece->file_system == PIPEFS_MAGIC)
        return true;
    if (piece->file_system != NSFS_MAGIC)
        return piece->file_system && add_name(draft, BPF_CORE_READ(dentry, d_name.name));
    struct ns_common *namespace = BPF_CORE_READ(inode, i_private);
    return add_name(draft, BPF_CORE_READ(namespace, ops, name));
}

/* Writes a struct file_piece into the next piece. Returns its size, or 0. */
SEPARATE describe_file(struct draft *draft, uint64_t address)
{
    if (!draft || !address)
        return 0;
    struct file *file = (struct file *)address;
    struct file_piece *piece = (struct file_piece *)(piece_begin(draft) + 1);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount = mount_of((uint64_t)BPF_CORE_READ(file, f_path.mnt));
    struct dentry *mount_root = BPF_CORE_READ(mount, mnt.mnt_root);
    const struct dentry_operations *operations = BPF_CORE_READ(dentry, d_op);
    *piece = (struct file_piece){0};
    draft->walk.size = sizeof *piece;
    if (operations && dentry != mount_root && BPF_CORE_READ(operations, d_dname))
        return describe_made_up_file(draft, piece, dentry) ? (int)draft->walk.size : 0;

    piece->is_deleted =
        !BPF_CORE_READ(dentry, d_hash.pprev) && BPF_CORE_READ(dentry, d_parent) != dentry;
    draft->walk.mount = mount;
    draft->walk.dentry = dentry;
    draft->walk.mount_root = mount_root;
    for (int depth = 0; depth < DEPTH_LIMIT; depth++) {
        int outcome = walk_up(draft);
        if (outcome != WALK_GOES_ON)
            return outcome == WALK_IS_DONE ? (int)draft->walk.size : 0;
    }
    return 0;
}

static __always_inline void add_file(struct draft *draft, uint32_t kind, uint64_t key,
                                     uint64_t file)
{
    int size = describe_file(draft, file);
    if (size)
        piece_end(draft, kind, key, (uint32_t)size);
}

static __always_inline uint64_t file_of(uint32_t fd)
{
    struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
    uint64_t file = 0;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof file, table->fd + fd);
    return file;
}

SEPARATE copy_descriptor(struct draft *draft, int fd)
{
    if (!draft || fd < 0)
        return 0;
    piece_begin(draft);
    uint64_t file = file_of((uint32_t)fd);
    int size = describe_file(draft, file);
    /* Another thread may have closed it meanwhile, and its memory be another file's by now. */
    piece_end(draft, PIECE_DESCRIPTOR, (uint32_t)fd,
              file_of((uint32_t)fd) == file ? (uint32_t)size : 0);
    return 0;
}

static long describe_mapping(struct task_struct *task, struct vm_area_struct *area,
                             struct draft **context)
{
    struct draft *draft = *context;
    if (!(area->vm_flags & VM_EXEC))
        return 0;
    struct file *file = BPF_CORE_READ(area, vm_file);
    struct mapping_piece *piece = (struct mapping_piece *)(piece_begin(draft) + 1);
    uint64_t start = area->vm_start;
    piece->start = start;
    piece->end = area->vm_end;
    piece->page_offset = area->vm_pgoff;
    piece->flags = area->vm_flags;
    piece->inode = BPF_CORE_READ(file, f_inode, i_ino);
    piece->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
    piece->is_vdso = start == (uint64_t)BPF_CORE_READ(task, mm, context.vdso);
    piece_end(draft, PIECE_MAPPING, start, sizeof *piece);
    add_file(draft, PIECE_MAPPED_FILE, start, (uint64_t)file);
    return 0;
}

/* By the time that psample would look, the process may be gone. */
SEPARATE copy_mapping(struct draft *draft, uint64_t address)
{
    if (draft)
        bpf_find_vma(bpf_get_current_task_btf(), address, describe_mapping, &draft, 0);
    return 0;
}
