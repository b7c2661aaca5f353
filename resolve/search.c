/* Where a module's files are looked for, and in which order. */
#include "base/clock.h"
#include "base/file.h"
#include "base/guarded_file.h"
#include "base/message.h"
#include "base/text.h"
#include "resolve/image/debug_file.h"
#include "resolve/image/store.h"
#include "resolve/internal.h"

#include <fcntl.h>

struct place {
    int root; /* -1 for our own */
    const char *path;
    enum module_origin origin;
};

struct places {
    struct resolved_module *module;
    ARRAY(struct place) list;
};

static void places_deinit(struct places *places)
{
    ARRAY_DEINIT(&places->list);
}

PRINTF_LIKE(4)
static void add_place(struct places *places, enum module_origin origin, int root,
                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *path = resolver_keep(places->module->resolver, mem_vformat(format, arguments));
    va_end(arguments);
    ARRAY_PUSH(&places->list, (struct place){root, path, origin});
}

/* A path that cannot be verified means one file system only: ours may have another file there. */
static void add_own_path(struct places *places, const char *path, bool verifiable)
{
    const struct resolved_module *module = places->module;
    const struct resolver *resolver = module->resolver;
    if (module->root >= 0)
        add_place(places, ORIGIN_PATH, module->root, "%s", path);
    if (resolver->sysroot >= 0)
        add_place(places, ORIGIN_SYSROOT, resolver->sysroot, "%s", path);
    if (verifiable || (!module->identity.root && !resolver->settings.sysroot))
        add_place(places, ORIGIN_PATH, -1, "%s", path);
}

static void add_store(struct places *places, const char *build_id, const char *file)
{
    const struct module_identity *identity = &places->module->identity;
    const char *store = places->module->resolver->settings.store;
    if (!store || (!build_id && !identity->size))
        return;
    CLEANUP_FREE char *path = member_path(identity->path, identity->offset);
    CLEANUP_FREE char *key = store_key(build_id, path, identity->size, identity->modified);
    CLEANUP_FREE char *shared = mem_format("%s/%s", store, key);
    CLEANUP_FREE char *own = store_copy_folder(shared, identity->copy);
    /* If it has a folder of its own, the files in the shared one are known not to be its. */
    bool has_own =
        identity->copy && guarded_answers(file_place_at(AT_FDCWD, own)) && access(own, F_OK) == 0;
    add_place(places, ORIGIN_STORE, -1, "%s/%s", has_own ? own : shared, file);
}

static void add_debug_directories(struct places *places, const char *path, const char *suffix)
{
    const struct resolver_settings *settings = &places->module->resolver->settings;
    for (size_t i = 0; i < settings->debug_directory_count; i++) {
        const char *directory = settings->debug_directories[i];
        if (path[0] == '/')
            add_place(places, ORIGIN_DEBUG_DIRECTORY, -1, "%s%s%s", directory, path, suffix);
        add_place(places, ORIGIN_DEBUG_DIRECTORY, -1, "%s/%s%s", directory, text_base_name(path),
                  suffix);
    }
}

static void add_build_id_trees(struct places *places, const char *build_id, const char *suffix)
{
    const struct resolver_settings *settings = &places->module->resolver->settings;
    if (!build_id_is_valid(build_id))
        return;
    CLEANUP_FREE char *name = mem_format(".build-id/%.2s/%s%s", build_id, build_id + 2, suffix);
    for (size_t i = 0; i < settings->debug_directory_count; i++) {
        const char *directory = settings->debug_directories[i];
        add_place(places, ORIGIN_DEBUG_DIRECTORY, -1, "%s/%s", directory, name);
        add_place(places, ORIGIN_DEBUG_DIRECTORY, -1, "%s/%s/%s", directory, build_id,
                  suffix[0] ? STORE_DEBUG_FILE : STORE_EXECUTABLE);
    }
    CLEANUP_FREE char *system = mem_format("/usr/lib/debug/%s", name);
    add_own_path(places, system, true);
}

static void add_binary_places(struct places *places, const char *build_id)
{
    const struct resolved_module *module = places->module;
    const char *path = module->identity.path;
    bool is_file = path[0] && path[0] != '[';
    if (module->identity.location)
        add_place(places, ORIGIN_PATH, -1, "%s", module->identity.location);
    if (is_file)
        add_own_path(places, path, build_id || module->identity.size);
    add_store(places, build_id, STORE_EXECUTABLE);
    add_build_id_trees(places, build_id, "");
    if (is_file)
        add_debug_directories(places, path, "");
}

/* The last resort on this machine, since it reads every file in the debug directories, once. */
static void add_any_name(struct places *places, const char *build_id, bool needs_code)
{
    struct resolver *resolver = places->module->resolver;
    const struct resolver_settings *settings = &resolver->settings;
    if (!build_id)
        return;
    for (size_t i = 0; !resolver->builds_indexed && i < settings->debug_directory_count; i++)
        if (!build_index_add(&resolver->builds, settings->debug_directories[i]))
            message_warning("only the first %d entries of %s were searched by build-id",
                            BUILD_INDEX_ENTRY_LIMIT, settings->debug_directories[i]);
    resolver->builds_indexed = true;
    ARRAY_FOR_EACH(file, &resolver->builds.files)
        if (strcmp(file->build_id, build_id) == 0 && !(needs_code && file->debug_only))
            add_place(places, ORIGIN_DEBUG_DIRECTORY, -1, "%s", file->path);
}

/* The path as we can open it, for people. */
static const char *shown_path(struct resolved_module *module, int root, const char *path)
{
    const char *prefix = root < 0               ? ""
                         : root == module->root ? module->identity.root
                                                : module->resolver->settings.sysroot;
    return resolver_keep(
        module->resolver,
        mem_format("%s%s%s", prefix, prefix[0] && path[0] != '/' ? "/" : "", path));
}

static struct image *download(struct resolved_module *module, enum remote_file kind,
                              const char *build_id)
{
    CLEANUP_FREE char *path =
        remote_fetch(module->resolver->remote, kind, build_id, module->identity.path);
    return path ? debug_file_open(-1, path, build_id, &module->rejection) : NULL;
}

/* Copying and archiving often lose the fraction of a second. */
static bool same_time(int64_t a, int64_t b)
{
    return a == b || ((a % NS_PER_SECOND == 0 || b % NS_PER_SECOND == 0) &&
                      a / NS_PER_SECOND == b / NS_PER_SECOND);
}

/* A copy of an archive's member that is kept elsewhere is a file of its own. */
static struct image *open_place(const struct resolved_module *module, const struct place *place,
                                const char *build_id, char **rejection)
{
    bool is_archive = strcmp(place->path, module->identity.path) == 0;
    return debug_file_open_member(place->root, place->path,
                                  is_archive ? module->identity.offset : 0, build_id, rejection);
}

static struct image *open_binary(struct resolved_module *module, const struct place *place)
{
    const struct module_identity *identity = &module->identity;
    DESTROY(image)
    struct image *image = open_place(module, place, identity->build_id, &module->rejection);
    if (!image)
        return NULL;
    const struct image_info *info = image_info(image);
    if (identity->size &&
        (info->file_size != identity->size ||
         (place->origin != ORIGIN_STORE && !same_time(info->modified, identity->modified)))) {
        if (!module->rejection)
            module->rejection =
                mem_format("%s " ANOTHER_BUILD ": it has another size or time", place->path);
        return NULL;
    }
    return TAKE(image);
}

/* A copy that is cut short, or has no code, serves only if there is no better one. */
static bool is_whole_binary(const struct image *image)
{
    return image && !image_info(image)->cut && !image_info(image)->debug_only;
}

static bool is_settled(const struct resolved_module *module)
{
    return is_whole_binary(module->binary) || (module->binary && module->identity.location);
}

static void offer_binary(struct resolved_module *module, struct image *image, int root,
                         enum module_origin origin)
{
    if (!image || (module->binary && !is_whole_binary(image))) {
        image_destroy(image);
        return;
    }
    image_destroy(module->binary);
    module->binary = image;
    module->status.binary_origin = origin;
    module->status.binary_path = shown_path(module, root, image_info(image)->name);
    module->status.build_id =
        intern_string(&module->resolver->strings, image_info(image)->build_id);
}

static void open_recorded_contents(struct resolved_module *module)
{
    const struct module_identity *identity = &module->identity;
    struct image *image = NULL;
    DESTROY(error)
    struct error *error =
        image_from_memory(identity->contents, identity->contents_size, identity->path, &image);
    if (error)
        module->rejection = mem_strdup(error->message);
    offer_binary(module, image, -1, ORIGIN_RECORDING);
}

/* Empties the list. */
static void try_binaries(struct places *places)
{
    ARRAY_FOR_EACH(place, &places->list)
        if (!is_settled(places->module))
            offer_binary(places->module, open_binary(places->module, place), place->root,
                         place->origin);
    places->list.count = 0;
}

static void seek_binary(struct resolved_module *module)
{
    const char *build_id = module->identity.build_id;
    CLEANUP(places_deinit) struct places places = {.module = module};
    add_binary_places(&places, build_id);
    try_binaries(&places);
    if (!is_settled(module))
        add_any_name(&places, build_id, true);
    try_binaries(&places);
    if (!is_settled(module))
        offer_binary(module, download(module, REMOTE_EXECUTABLE, build_id), -1, ORIGIN_DEBUGINFOD);
}

struct image *module_binary(struct resolved_module *module)
{
    if (module->binary_sought)
        return module->binary;
    module->binary_sought = true;
    if (module->identity.contents)
        open_recorded_contents(module);
    else
        seek_binary(module);
    if (module->binary) {
        /* The copy that was found instead may have fewer names. */
        if (module->rejection && text_ends_with(module->rejection, guarded_error_text(ETIMEDOUT)))
            module_add_problem(module, "%s", module->rejection);
        free(TAKE(module->rejection));
        if (image_info(module->binary)->cut)
            module_add_problem(module, "%s is cut short", module->status.binary_path);
    }
    return module->binary;
}

static bool has_dwarf(const struct image *image)
{
    return image && image_has_debug_section(image, ".debug_info");
}

/* A file with only a symbol table serves until one with DWARF is found. */
static void offer_debug_file(struct resolved_module *module, struct image *image, int root,
                             enum module_origin origin)
{
    if (image && image_info(image)->cut && !module->rejection)
        module->rejection = mem_format("%s is cut short", image_info(image)->name);
    bool adds_symbols = image && !module->debug_file && image_section(image, ".symtab", NULL) &&
                        !(module->binary && image_section(module->binary, ".symtab", NULL));
    if (!has_dwarf(image) && !adds_symbols) {
        image_destroy(image);
        return;
    }
    image_destroy(module->debug_file);
    module->debug_file = image;
    module->status.debug_origin = origin == ORIGIN_PATH ? ORIGIN_DEBUG_DIRECTORY : origin;
    module->status.debug_path = shown_path(module, root, image_info(image)->name);
}

/* A new string, or NULL. */
static char *real_path(const char *path)
{
    return guarded_answers(file_place_at(AT_FDCWD, path)) ? realpath(path, NULL) : NULL;
}

static void follow_debug_link(struct resolved_module *module, const struct place *place)
{
    const struct resolver_settings *settings = &module->resolver->settings;
    /* The link is relative to the real file, not to a symbolic link that leads to it. */
    CLEANUP_FREE char *real = place->root < 0 ? real_path(place->path) : NULL;
    struct debug_search search = {.root = place->root, .path = real ? real : place->path};
    if (place->root < 0) {
        search.directories = settings->debug_directories;
        search.directory_count = settings->debug_directory_count;
    }
    offer_debug_file(module, debug_file_find(module->binary, &search, &module->rejection),
                     place->root, place->origin);
}

/* Empties the list. */
static void try_debug_files(struct places *places, const char *build_id, char **rejection)
{
    ARRAY_FOR_EACH(place, &places->list)
        if (!has_dwarf(places->module->debug_file))
            offer_debug_file(places->module, open_place(places->module, place, build_id, rejection),
                             place->root, place->origin);
    places->list.count = 0;
}

static void seek_debug_file(struct resolved_module *module)
{
    const char *build_id = module->status.build_id;
    CLEANUP(places_deinit) struct places homes = {.module = module}, places = {.module = module};
    if (module->binary) {
        add_own_path(&homes, module->identity.path, true);
        if (module->status.binary_origin == ORIGIN_DEBUG_DIRECTORY)
            add_place(&homes, ORIGIN_DEBUG_DIRECTORY, -1, "%s", module->status.binary_path);
    }
    ARRAY_FOR_EACH(home, &homes.list)
        if (!has_dwarf(module->debug_file))
            follow_debug_link(module, home);

    if (build_id || module->binary)
        add_store(&places, build_id, STORE_DEBUG_FILE);
    add_build_id_trees(&places, build_id, ".debug");
    if (build_id)
        add_debug_directories(&places, module->identity.path, ".debug");
    try_debug_files(&places, build_id, &module->rejection);
    if (build_id) /* an unstripped copy will do */
        add_binary_places(&places, build_id);
    try_debug_files(&places, build_id, NULL);
    if (!has_dwarf(module->debug_file))
        add_any_name(&places, build_id, false);
    try_debug_files(&places, build_id, NULL);
    if (!has_dwarf(module->debug_file))
        offer_debug_file(module, download(module, REMOTE_DEBUG_FILE, build_id), -1,
                         ORIGIN_DEBUGINFOD);
}

struct image *module_debug_file(struct resolved_module *module)
{
    if (module->debug_file_sought)
        return module->debug_file;
    module->debug_file_sought = true;
    struct module_status *status = &module->status;
    if (has_dwarf(module_binary(module))) {
        status->debug_origin = status->binary_origin;
        status->debug_path = status->binary_path;
        return NULL;
    }
    seek_debug_file(module);
    if (module->rejection && !has_dwarf(module->debug_file)) {
        status->mismatched = strstr(module->rejection, ANOTHER_BUILD);
        module_add_problem(module, "%s", module->rejection);
    } else if (!module->binary && !module->debug_file) {
        module_add_problem(module, "%s was not found", module->identity.path);
    }
    return module->debug_file;
}

bool module_is_installed(const struct resolved_module *module)
{
    const char *build_id = module->identity.build_id;
    if (!build_id_is_valid(build_id))
        return false;
    CLEANUP_FREE char *path =
        mem_format("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    DESTROY(image) struct image *debug_file = debug_file_open(-1, path, build_id, NULL);
    DESTROY(image)
    struct image *binary =
        has_dwarf(debug_file) ? debug_file_open(-1, module->identity.path, build_id, NULL) : NULL;
    return is_whole_binary(binary);
}

static void add_beside(struct places *places, const char *neighbour, const char *name)
{
    CLEANUP_FREE char *real = neighbour ? real_path(neighbour) : NULL;
    if (real)
        add_place(places, ORIGIN_PATH, -1, "%.*s%s", (int)(text_base_name(real) - real), real,
                  name);
}

struct image *module_open_linked(void *context, const char *path, const char *build_id,
                                 unsigned attempt, bool *exhausted)
{
    struct resolved_module *module = context;
    CLEANUP(places_deinit) struct places places = {.module = module};
    if (path[0] != '/')
        add_beside(&places, module->status.debug_path, path);
    add_own_path(&places, path, true);
    add_beside(&places, module->status.debug_path, text_base_name(path));
    add_beside(&places, module->status.binary_path, text_base_name(path));
    add_debug_directories(&places, path, "");
    const char *system = "/usr/lib/debug/";
    const struct resolver_settings *settings = &module->resolver->settings;
    for (size_t i = 0; text_starts_with(path, system) && i < settings->debug_directory_count; i++)
        add_place(&places, ORIGIN_DEBUG_DIRECTORY, -1, "%s/%s", settings->debug_directories[i],
                  path + strlen(system));
    add_build_id_trees(&places, build_id, ".debug");
    *exhausted = attempt >= places.list.count;
    if (*exhausted)
        return download(module, REMOTE_DEBUG_FILE, build_id);
    const struct place *place = &places.list.items[attempt];
    return debug_file_open(place->root, place->path, build_id, NULL);
}

int module_open_source(struct resolved_module *module, const char *file)
{
    CLEANUP(places_deinit) struct places places = {.module = module};
    add_own_path(&places, file, true);
    bool is_hung = false;
    ARRAY_FOR_EACH(place, &places.list) {
        is_hung = !guarded_answers(file_place_in_root(place->root, file));
        if (is_hung)
            break;
        int fd = place->root < 0 ? file_open_regular(AT_FDCWD, file)
                                 : file_open_in_root(place->root, file);
        if (fd >= 0)
            return fd;
    }
    module_binary(module);
    CLEANUP_FREE char *path = file[0] == '/' ? remote_fetch(module->resolver->remote, REMOTE_SOURCE,
                                                            module->status.build_id, file)
                                             : NULL;
    errno = is_hung ? ETIMEDOUT : ENOENT;
    return path ? file_open_regular(AT_FDCWD, path) : -1;
}
