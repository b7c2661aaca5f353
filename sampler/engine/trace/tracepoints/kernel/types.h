/* The fields of the kernel's structures that the program reads. libbpf finds their places in the
 * running kernel's BTF, by name. A suffix after three underscores marks one processor's form. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___x86 {
    unsigned long orig_ax;
};

struct pt_regs___arm64 {
    uint64_t pstate;
    int32_t syscallno;
};

struct super_block {
    uint32_t s_dev;
    unsigned long s_magic;
};

struct inode {
    unsigned long i_ino;
    struct super_block *i_sb;
    void *i_private;
};

struct proc_ns_operations {
    const char *name;
};

struct ns_common {
    const struct proc_ns_operations *ops;
};

struct qstr {
    const unsigned char *name;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct dentry_operations {
    char *(*d_dname)(void);
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    const struct dentry_operations *d_op;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct fdtable {
    unsigned max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

typedef struct {
    void *vdso;
} mm_context_t;

struct mm_struct {
    unsigned long start_code, start_stack, arg_start, arg_end;
    struct file *exe_file;
    mm_context_t context;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_pgoff, vm_flags;
    struct file *vm_file;
};

struct signal_struct {
    int group_exit_code;
    unsigned flags;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigpending {
    sigset_t signal;
};

struct seccomp {
    int mode;
};

struct task_struct {
    unsigned flags;
    int exit_code;
    char comm[16];
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct sigpending pending;
    struct seccomp seccomp;
};

struct thread_info___x86 {
    uint32_t status;
};

struct thread_struct___x86 {
    unsigned long fsbase;
};

struct task_struct___x86 {
    struct thread_info___x86 thread_info;
    struct thread_struct___x86 thread;
};

struct thread_struct___arm64 {
    struct {
        unsigned long tp_value;
    } uw;
};

struct task_struct___arm64 {
    struct thread_struct___arm64 thread;
};

struct linux_binprm {
    const char *filename, *interp;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* The kernel's constants that BTF does not have. */
enum {
    TS_COMPAT = 0x2,
    PSR_MODE32_BIT = 0x10,
    PF_EXITING = 0x4,
    SIGNAL_GROUP_EXIT = 0x4,
    TRACE_SIGNAL_DELIVERED = 0,
    TRACE_SIGNAL_IGNORED = 1,
    SEND_SIG_NOINFO = 0,
    SEND_SIG_PRIV = 1,
    SI_KERNEL = 0x80,
    SIGKILL = 9,
    PROT_EXEC = 0x4,
    VM_EXEC = 0x4,
    MAX_ERRNO = 4095,
    PAGE = 4096, /* no page is smaller */
};

/* A function that the verifier checks once, by itself, and not again at each call. It must then
 * check its pointers for NULL. Calls may nest eight deep, and they do. */
#define SEPARATE __noinline int

/* Keeps the compiler from using another copy of a value than the one whose bounds were checked. */
#define PIN(variable) __asm__ volatile("" : "+r"(variable))
