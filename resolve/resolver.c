#include "resolve/image/store.h"
#include "resolve/internal.h"

#include "base/hash.h"

#include <ctype.h>
#include <fcntl.h>

const char *resolver_keep(struct resolver *resolver, char *text)
{
    const char *kept = intern_string(&resolver->strings, text);
    free(text);
    return kept;
}

static int open_directory(const char *path)
{
    return path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

struct resolver *resolver_create(const struct resolver_settings *settings)
{
    struct resolver *resolver = mem_zalloc(1, sizeof *resolver);
    struct interner *strings = &resolver->strings;
    const char **directories =
        arena_alloc(&strings->storage, (settings->debug_directory_count + 1) * sizeof *directories);
    for (size_t i = 0; i < settings->debug_directory_count; i++)
        directories[i] = intern_string(strings, settings->debug_directories[i]);
    resolver->settings = *settings;
    resolver->settings.debug_directories = directories;
    resolver->settings.sysroot = intern_string(strings, settings->sysroot);
    resolver->settings.store = settings->store ? intern_string(strings, settings->store)
                                               : resolver_keep(resolver, store_default_directory());
    resolver->sysroot = open_directory(settings->sysroot);
    resolver->remote = settings->no_debuginfod ? NULL : remote_create();
    return resolver;
}

static void module_destroy(struct resolved_module *module)
{
    debug_info_destroy(module->debug_info);
    symbol_table_destroy(module->symbols);
    decoder_destroy(module->decoder);
    image_destroy(module->debug_file);
    image_destroy(module->binary);
    cleanup_fd(&module->root);
    interner_deinit(&module->symbol_ids);
    ARRAY_DEINIT(&module->readable_symbols);
    ARRAY_DEINIT(&module->frames);
    shared_code_deinit(&module->shared_code);
    linkage_deinit(&module->linkage);
    tail_jumps_deinit(&module->tail_jumps);
    free((void *)module->identity.contents);
    free(module->rejection);
    free(module);
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    ARRAY_FOR_EACH(module, &resolver->modules)
        module_destroy(*module);
    ARRAY_DEINIT(&resolver->modules);
    interner_deinit(&resolver->module_ids);
    interner_deinit(&resolver->strings);
    build_index_deinit(&resolver->builds);
    remote_destroy(resolver->remote);
    cleanup_fd(&resolver->sysroot);
    free(resolver);
}

static const char *keep_build_id(struct resolver *resolver, const char *build_id)
{
    if (!build_id || !build_id[0])
        return NULL;
    char *lower = mem_strdup(build_id);
    for (char *digit = lower; *digit; digit++)
        *digit = (char)tolower((unsigned char)*digit);
    return resolver_keep(resolver, lower);
}

struct resolved_module *resolver_module(struct resolver *resolver,
                                        const struct module_identity *identity)
{
    struct module_identity kept = *identity;
    kept.path = intern_string(&resolver->strings, identity->path ? identity->path : "");
    kept.root = intern_string(&resolver->strings, identity->root);
    kept.location = intern_string(&resolver->strings, identity->location);
    kept.build_id = keep_build_id(resolver, identity->build_id);
    if (kept.build_id)
        kept.size = 0;
    if (!kept.size)
        kept.modified = 0;
    const uint64_t key[] = {
        (uintptr_t)kept.path,
        (uintptr_t)kept.root,
        (uintptr_t)kept.location,
        (uintptr_t)kept.build_id,
        kept.size,
        kept.offset,
        (uint64_t)kept.modified,
        kept.contents ? hash_bytes(kept.contents, kept.contents_size) : 0,
    };
    bool added;
    uint32_t id = intern(&resolver->module_ids, key, sizeof key, &added);
    if (added) {
        struct resolved_module *module = mem_zalloc(1, sizeof *module);
        if (kept.contents)
            kept.contents = mem_copy(kept.contents, kept.contents_size);
        module->resolver = resolver;
        module->identity = kept;
        module->root = open_directory(kept.root);
        module->status.build_id = kept.build_id;
        module->status.unverified =
            !kept.build_id && !kept.size && !kept.contents && !kept.location;
        ARRAY_PUSH(&resolver->modules, module);
    }
    return resolver->modules.items[id];
}
