#include "sampler/engine/trace/function/catalog.h"

#include "base/file.h"
#include "base/guarded_file.h"
#include "base/message.h"
#include "resolve/image/debug_file.h"
#include "sampler/engine/trace/function/plan.h"
#include "sampler/target/live/mappings.h"

#include <fcntl.h>
#include <sys/stat.h>

void catalog_init(struct catalog *catalog, const struct trace_settings *settings)
{
    *catalog = (struct catalog){0};
    ARRAY_EXTEND_TO(&catalog->patterns, settings->functions.count);
    for (size_t i = 0; i < settings->functions.count; i++)
        function_pattern_init(&catalog->patterns.items[i], settings->functions.items[i]);
}

static void destroy_file(struct code_file *file)
{
    ARRAY_DEINIT(&file->functions);
    ARRAY_DEINIT(&file->sites);
    interner_deinit(&file->site_addresses);
    interner_deinit(&file->planned);
    decoder_destroy(file->decoder);
    symbol_table_cleanup(&file->symbols);
    image_destroy(file->debug_file);
    image_destroy(file->image);
    cleanup_fd(&file->fd);
    free(file->path);
    free(file);
}

void catalog_deinit(struct catalog *catalog)
{
    ARRAY_FOR_EACH(pattern, &catalog->patterns)
        function_pattern_deinit(pattern);
    ARRAY_FOR_EACH(file, &catalog->files)
        destroy_file(*file);
    ARRAY_DEINIT(&catalog->patterns);
    ARRAY_DEINIT(&catalog->files);
    ARRAY_DEINIT(&catalog->import_followed);
    interner_deinit(&catalog->names);
    interner_deinit(&catalog->imports);
}

static int keep_if_mapped(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) || status.st_ino != mapping->inode))
        cleanup_fd(&fd);
    return fd;
}

/* Only root may open map_files. */
static int open_mapped_file(const struct target *process, int root, const struct mapping *mapping)
{
    char name[MAP_FILE_NAME_SIZE];
    proc_map_file_name(mapping, name);
    if (!guarded_answers(file_place_at(proc_directory(process), name)) ||
        !guarded_answers(file_place_in_root(root, mapping->path)))
        return -1;
    int fd = file_open_regular(proc_directory(process), name);
    if (fd < 0)
        fd = keep_if_mapped(file_open_in_root(root, mapping->path), mapping);
    return fd >= 0 ? fd : keep_if_mapped(proc_open(process, "exe", O_RDONLY), mapping);
}

static bool read_file(struct code_file *file, const struct target *process,
                      const struct mapping *mapping)
{
    CLEANUP_FD int root = proc_open(process, "root", O_PATH);
    file->fd = open_mapped_file(process, root, mapping);
    if (file->fd < 0) {
        message_info("cannot open %s, so no function in it is traced", file->path);
        return false;
    }
    DESTROY(error) struct error *error = image_from_fd(file->fd, file->path, &file->image);
    if (!error)
        file->decoder = decoder_create(image_info(file->image)->elf_machine);
    if (!file->decoder) {
        image_destroy(TAKE(file->image));
        return false;
    }
    static const char *const own_directories[] = {"/usr/lib/debug"};
    struct debug_search search = {root, file->path, own_directories, COUNT_OF(own_directories)};
    file->debug_file = debug_file_find(file->image, &search, NULL);
    file->symbols = symbol_table_create(file->image, file->debug_file);
    return true;
}

static void note_outcome(struct function_pattern *pattern, const struct traced_function *function)
{
    if (!function->obstacle)
        pattern->matched = true;
    else if (!pattern->obstacle)
        pattern->obstacle = mem_format("%s %s", function->name, function->obstacle);
}

static bool takes(const struct function_pattern *pattern, const struct code_file *file,
                  const struct function_names *names)
{
    return function_pattern_takes(pattern, names) &&
           function_pattern_takes_module(pattern, file->path);
}

/* Among aliases, the call is recorded under the first that the user asked for. */
static void consider_symbol(struct catalog *catalog, struct code_file *file,
                            const struct symbol *symbol)
{
    CLEANUP(function_names_deinit) struct function_names names;
    function_names_init(&names, symbol->name);
    ARRAY_FOR_EACH(pattern, &catalog->patterns) {
        if (!takes(pattern, file, &names))
            continue;
        size_t count = file->functions.count;
        if (!count || file->functions.items[count - 1].symbol->address != symbol->address) {
            CLEANUP_FREE char *shown = function_names_shown(&names);
            ARRAY_PUSH(&file->functions,
                       (struct traced_function){symbol, intern_string(&catalog->names, shown),
                                                plan_find_obstacle(file, symbol)});
        }
        note_outcome(pattern, &file->functions.items[file->functions.count - 1]);
    }
}

static void choose_functions(struct catalog *catalog, struct code_file *file)
{
    bool wanted = false;
    ARRAY_FOR_EACH(pattern, &catalog->patterns)
        if (function_pattern_takes_module(pattern, file->path))
            wanted = pattern->module_seen = true;
    size_t count;
    const struct symbol *symbols = symbol_table_functions(file->symbols, &count);
    for (size_t i = 0; wanted && i < count; i++)
        if (symbols[i].kind != SYMBOL_PLT)
            consider_symbol(catalog, file, &symbols[i]);
    catalog->function_count += file->functions.count;
}

static struct code_file *find_file(struct catalog *catalog, const struct target *process,
                                   const struct mapping *mapping)
{
    ARRAY_FOR_EACH(known, &catalog->files)
        if ((*known)->inode == mapping->inode && (*known)->device_major == mapping->device_major &&
            (*known)->device_minor == mapping->device_minor)
            return *known;
    struct code_file *file = mem_alloc(sizeof *file);
    *file = (struct code_file){.inode = mapping->inode,
                               .device_major = mapping->device_major,
                               .device_minor = mapping->device_minor,
                               .path = mem_strdup(mapping->path)};
    ARRAY_PUSH(&catalog->files, file);
    if (read_file(file, process, mapping)) {
        choose_functions(catalog, file);
        if (catalog->function_count <= TRACED_FUNCTION_LIMIT)
            plan_file(catalog, file);
    }
    return file;
}

static void add_mapping(struct loaded_files *loaded, struct code_file *file,
                        const struct mapping *mapping)
{
    struct loaded_file *last = loaded->count ? &loaded->items[loaded->count - 1] : NULL;
    uint64_t bias;
    if (!file->image || !image_load_bias(file->image, mapping->start, mapping->offset, true, &bias))
        return;
    if (last && last->file == file && last->bias == bias)
        last->end = mapping->end;
    else
        ARRAY_PUSH(loaded, (struct loaded_file){file, bias, mapping->start, mapping->end, 0});
}

struct error *catalog_scan(struct catalog *catalog, const struct target *process,
                           struct loaded_files *loaded)
{
    CLEANUP(listing_deinit) struct listing listing = {0};
    listing_read(process, &listing);
    ARRAY_FOR_EACH(mapping, &listing.mappings)
        if (mapping_has_file(mapping) && !mapping->shared)
            add_mapping(loaded, find_file(catalog, process, mapping), mapping);
    if (catalog->function_count > TRACED_FUNCTION_LIMIT)
        return error_create("--func matches more than %d functions; narrow it, as with MODULE:NAME",
                            TRACED_FUNCTION_LIMIT);
    for (bool grew = true; grew;) {
        grew = false;
        ARRAY_FOR_EACH(each, loaded)
            grew |= plan_imports(catalog, each->file);
    }
    return NULL;
}

const struct probe_site *loaded_files_find_site(const struct loaded_files *loaded, uint64_t address)
{
    ARRAY_FOR_EACH(each, loaded) {
        if (address < each->start || address >= each->end)
            continue;
        uint64_t in_file = address - each->bias;
        uint32_t id = intern_find(&each->file->site_addresses, &in_file, sizeof in_file);
        return id == INTERN_NONE ? NULL : &each->file->sites.items[id];
    }
    return NULL;
}

/* The C library and the loader name these functions without being the ones to call them. */
static bool file_may_grow(const struct code_file *file)
{
    static const char *const calls[] = {"dlopen", "dlmopen",     "execv",  "execl",
                                        "popen",  "posix_spawn", "system", "syscall"};
    const struct image_info *info = image_info(file->image);
    struct cursor names = image_section_bytes(file->image, ".dynstr");
    if (symbol_table_find(file->symbols, LOADER_HOOK))
        return info->elf_type == ET_EXEC;
    if (symbol_table_find(file->symbols, "posix_spawn"))
        return false;
    for (size_t i = 0; names.left && i < COUNT_OF(calls); i++)
        if (memmem(names.next, names.left, calls[i], strlen(calls[i])))
            return !strstr(file->path, "/libstdc++.") && !strstr(file->path, "/libc++.");
    return !names.left;
}

bool catalog_may_grow(const struct catalog *catalog)
{
    ARRAY_FOR_EACH(file, &catalog->files)
        if ((*file)->image && file_may_grow(*file))
            return true;
    return false;
}

const struct function_pattern *catalog_unmatched(const struct catalog *catalog)
{
    ARRAY_FOR_EACH(pattern, &catalog->patterns)
        if (!pattern->matched)
            return pattern;
    return NULL;
}
