#include "report/view/terminal/source_tree.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { NAME_LENGTH_LIMIT = 240 }; /* leaves room under NAME_MAX for a number */

struct error *source_tree_init(struct source_tree *tree, const char *path)
{
    *tree = (struct source_tree){.path = path, .root = -1};
    return file_make_directories(path, 0777, &tree->root);
}

void source_tree_deinit(struct source_tree *tree)
{
    if (tree->path)
        cleanup_fd(&tree->root);
    interner_deinit(&tree->used);
}

static void append_name(struct buffer *path, const char *name)
{
    size_t start = path->length;
    if (!*name || strcmp(name, ".") == 0)
        name = "_";
    text_append_printable(path, strcmp(name, "..") == 0 ? "__" : name);
    if (path->length > start + NAME_LENGTH_LIMIT)
        path->length = start + NAME_LENGTH_LIMIT;
}

static bool is_used(const struct source_tree *tree, const char *path, const char *ending)
{
    CLEANUP_FREE char *key = mem_format("%s%s", path, ending);
    return intern_find(&tree->used, key, strlen(key)) != INTERN_NONE;
}

/* Numbers the last name if it is taken: sources such as a, /a and a/b can all be in one profile. */
static void claim_name(struct source_tree *tree, struct buffer *path, bool is_folder)
{
    size_t length = path->length;
    for (unsigned copy = 2;
         is_used(tree, buffer_string(path), "") || (!is_folder && is_used(tree, path->data, "/"));
         copy++) {
        path->length = length;
        buffer_printf(path, "~%u", copy);
    }
    if (is_folder)
        buffer_append_char(path, '/');
    intern(&tree->used, path->data, path->length, NULL);
}

static const char *choose_path(struct source_tree *tree, const char *module, const char *source)
{
    CLEANUP(buffer_deinit) struct buffer path = {0};
    CLEANUP_FREE char *names = mem_format("profile-%s/%s", text_base_name(module), source);
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, "/");
        if (rest && !*name)
            continue;
        append_name(&path, name);
        claim_name(tree, &path, rest != NULL);
    }
    return intern_string(&tree->used, buffer_string(&path));
}

/* -1 with errno set. */
static int create_beneath(int root, const char *path)
{
    CLEANUP_FREE char *names = mem_strdup(path);
    CLEANUP_FD int directory = fcntl(root, F_DUPFD_CLOEXEC, 0);
    char *name = names;
    for (char *slash; directory >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        if (mkdirat(directory, name, 0777) < 0 && errno != EEXIST)
            return -1;
        CLEANUP_FD int parent = take_fd(&directory);
        directory = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    if (directory < 0 || (unlinkat(directory, name, 0) < 0 && errno != ENOENT))
        return -1;
    return openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

struct error *source_tree_create_file(struct source_tree *tree, const char *module,
                                      const char *source, FILE **file, const char **relative)
{
    *relative = choose_path(tree, module, source);
    CLEANUP_FD int fd = create_beneath(tree->root, *relative);
    if (fd < 0 && errno == ENOTDIR)
        return error_create("cannot write %s/%s: a link or a file stands where a folder is needed",
                            tree->path, *relative);
    if (fd < 0 || !(*file = fdopen(fd, "w")))
        return error_from_errno(errno, "cannot write %s/%s", tree->path, *relative);
    take_fd(&fd);
    return NULL;
}
