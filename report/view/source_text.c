#include "report/view/source_text.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/guarded_file.h"
#include "base/text.h"
#include "resolve/resolver.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { SOURCE_SIZE_LIMIT = 64 << 20 };

/* No scripting language is here: their files often hold settings and secrets. */
static const char *const source_suffixes[] = {
    "c",   "h",     "cc",  "cp",  "cpp", "cxx", "c++",  "cppm", "ixx",   "hh",  "hpp",
    "hxx", "h++",   "inc", "inl", "ipp", "tcc", "tpp",  "def",  "s",     "asm", "rs",
    "go",  "zig",   "d",   "m",   "mm",  "cu",  "cuh",  "f",    "for",   "f90", "f95",
    "f03", "f08",   "adb", "ads", "pas", "y",   "yy",   "l",    "ll",    "rl",  "pyx",
    "nim", "swift", "ml",  "hs",  "cob", "cbl", "java", "kt",   "scala",
};

static bool is_source_name(const char *path)
{
    const char *name = text_base_name(path);
    /* The debuginfod cache spells a source's path with # for each slash. */
    const char *dot = strrchr(strrchr(name, '#') ?: name, '.');
    if (!dot)
        return strstr(path, "/include/c++/") || strstr(name, "#include#c++#");
    for (size_t i = 0; i < COUNT_OF(source_suffixes); i++)
        if (strcasecmp(dot + 1, source_suffixes[i]) == 0)
            return true;
    return false;
}

static int open_path(const char *path)
{
    return guarded_answers(file_place_at(AT_FDCWD, path)) ? file_open_regular(AT_FDCWD, path) : -1;
}

static int open_mapped(const struct report_settings *settings, const char *path)
{
    ARRAY_FOR_EACH(map, &settings->source_maps) {
        size_t length = strlen(map->old_prefix);
        if (!text_starts_with(path, map->old_prefix) ||
            (length && path[length] && path[length] != '/' && path[length - 1] != '/'))
            continue;
        CLEANUP_FREE char *mapped = mem_format("%s%s%s", *map->new_prefix ? map->new_prefix : ".",
                                               path[length] ? "/" : "", path + length);
        int fd = open_path(mapped);
        if (fd >= 0)
            return fd;
    }
    return -1;
}

static int open_source(const struct report_settings *settings, const struct profile_module *module,
                       const char *path)
{
    int fd = open_mapped(settings, path);
    if (fd >= 0)
        return fd;
    return module->resolved ? module_open_source(module->resolved, path) : open_path(path);
}

static bool names_came_with_recording(const struct profile_module *module)
{
    return module->carried || !module->resolved ||
           module_status(module->resolved)->binary_origin == ORIGIN_RECORDING;
}

static bool is_newer_than_binary(const struct stat *source, const char *real_path,
                                 const struct profile_module *module)
{
    const char *name = text_base_name(real_path);
    bool downloaded = text_starts_with(name, "source") && strchr(name, '#');
    struct image *image = module->resolved && !downloaded ? module_image(module->resolved) : NULL;
    int64_t built = image ? image_info(image)->modified : 0;
    return built && source->st_mtim.tv_sec > built / NS_PER_SECOND;
}

static void split_lines(struct source_text *text)
{
    char *line = buffer_string(&text->contents);
    if (text_starts_with(line, "\xef\xbb\xbf"))
        line += 3;
    while (*line) {
        char *end = strchrnul(line, '\n');
        char *next = *end ? end + 1 : end;
        end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
        ARRAY_PUSH(&text->lines, line);
        line = next;
    }
}

/* Returns the problem, if any. */
static const char *load(struct source_text *text, int fd, const struct profile_module *module,
                        enum source_audience audience)
{
    CLEANUP_FREE char *link = mem_format("/proc/self/fd/%d", fd);
    CLEANUP_FREE char *real_path = realpath(link, NULL) ?: mem_strdup("");
    /* A script is shown to the user who asks for it, and kept out of what is handed on. */
    bool is_own_script = audience != SOURCE_FOR_OTHERS && module->kind == MODULE_RUNTIME &&
                         text_ends_with(real_path, ".py");
    if ((audience == SOURCE_FOR_OTHERS || names_came_with_recording(module)) &&
        !is_source_name(real_path) && !is_own_script)
        return "text withheld: not named like a source file";
    /* Files in /proc have no size, and reading some of them blocks. */
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size == 0)
        return "source is empty";
    if (status.st_size > SOURCE_SIZE_LIMIT)
        return "source is over 64 MiB";
    if (!file_read_all(fd, SOURCE_SIZE_LIMIT, &text->contents))
        return "source cannot be read";
    if (strlen(buffer_string(&text->contents)) != text->contents.length)
        return "source is not text";
    text->newer = is_newer_than_binary(&status, real_path, module);
    split_lines(text);
    return NULL;
}

void source_text_init(struct source_text *text, const struct view_context *context, uint32_t module,
                      const char *path, enum source_audience audience)
{
    *text = (struct source_text){.problem = "text left out by --no-source"};
    if (context->settings->no_source)
        return;
    const struct profile_module *owner = &context->profile->modules.items[module];
    CLEANUP_FD int fd = open_source(context->settings, owner, path);
    text->problem = fd >= 0              ? load(text, fd, owner, audience)
                    : errno == ETIMEDOUT ? "source is on a file system that does not answer"
                                         : "source not found";
}

void source_text_deinit(struct source_text *text)
{
    ARRAY_DEINIT(&text->lines);
    buffer_deinit(&text->contents);
}

void source_text_append_line(const struct source_text *text, uint64_t line, struct buffer *out)
{
    if (line == 0 || line > text->lines.count)
        return;
    CLEANUP_FREE char *copy = mem_strdup(text->lines.items[line - 1]);
    for (char *rest = copy; rest;) {
        text_append_printable(out, strsep(&rest, "\t"));
        if (rest)
            buffer_append_char(out, '\t');
    }
}
