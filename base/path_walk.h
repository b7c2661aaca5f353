/* Resolves a path one name at a time, to decide about each link on the way. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct path_rules {
    int root;            /* a directory that stands for "/" and cannot be left; -1 for none */
    bool own_links_only; /* fail with EXDEV at a link owned by neither us, root nor our sudo user */
    mode_t create_directories; /* the mode for missing directories; 0 to fail at them */
    /* Unless NULL, is shown each file before anything is asked of it, and may end the walk. */
    bool (*may_enter)(void *context, int path_fd);
    void *context;
};

struct path_end {
    int directory;           /* opened with O_PATH; the caller closes it */
    char name[NAME_MAX + 1]; /* need not exist */
    bool is_proc_link;       /* such as /proc/self/fd/1; otherwise the name is not a link */
};

/* False with errno set. Neither allocates. */
bool path_walk(const struct path_rules *rules, const char *path, struct path_end *end);
/* With no root, a relative path starts at the directory. */
bool path_walk_at(const struct path_rules *rules, int start, const char *path,
                  struct path_end *end);
