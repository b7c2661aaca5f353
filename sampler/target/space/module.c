#include "sampler/target/space/module.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/number.h"
#include "resolve/image/store.h"

#include <sys/sysmacros.h>
#include <utlist.h>

/* Enough that a loop of short commands does not open its libraries anew for each. */
enum { IDLE_MODULE_LIMIT = 64 };
/* For all rebuilt images together: their sizes are a target's word. */
enum { REBUILD_ROOM = 256 << 20 };

struct module_cache *module_cache_create(const struct output_settings *settings,
                                         struct record_sink sink)
{
    struct module_cache *cache = mem_zalloc(1, sizeof *cache);
    cache->sink = sink;
    cache->rebuild_room = REBUILD_ROOM;
    cache->store_room = settings->store_limit;
    if (settings->store_limit)
        cache->store = settings->store ? mem_strdup(settings->store) : store_default_directory();
    return cache;
}

static void module_destroy(struct module *module)
{
    if (module->rules)
        module->destroy_rules(module->rules);
    image_destroy(module->image);
    free(module);
}

void module_cache_destroy(struct module_cache *cache)
{
    HASH_DESTROY_ALL(cache->modules, module_destroy);
    interner_deinit(&cache->unanswered);
    free(cache->store);
    free(cache);
}

void module_cache_forget_sent(struct module_cache *cache)
{
    for (struct module *module = cache->modules; module; module = module->hh.next)
        module->image_sent = false;
}

void module_cache_send(struct module_cache *cache, const struct record *record)
{
    error_destroy(cache->sink.accept(cache->sink.context, record));
}

void module_cache_warn(struct module_cache *cache, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    va_end(arguments);
    message_warning("%s", text);
    struct note_record note = {.time = clock_unix(), .topic = topic, .count = 1, .text = text};
    module_cache_send(cache, &(struct record){RECORD_NOTE, .note = note});
}

void module_cache_note_unanswered(struct module_cache *cache, const char *path)
{
    bool is_new;
    intern(&cache->unanswered, path, strlen(path), &is_new);
    if (is_new)
        module_cache_warn(cache, "no-answer", "%s could not be read: %s", path,
                          guarded_error_text(ETIMEDOUT));
}

struct module *module_share(struct module_cache *cache, struct module *module)
{
    if (module->references++ == 0) {
        DL_DELETE(cache->idle, module);
        cache->idle_count--;
    }
    return module;
}

void module_release(struct module_cache *cache, struct module *module)
{
    if (!module || --module->references)
        return;
    DL_APPEND(cache->idle, module);
    if (++cache->idle_count <= IDLE_MODULE_LIMIT)
        return;
    struct module *oldest = module_share(cache, cache->idle);
    HASH_DEL(cache->modules, oldest);
    cache->rebuild_room += oldest->rebuilt_size;
    module_destroy(oldest);
}

static void locate_build_id(struct module *module)
{
    const struct image_info *info = image_info(module->image);
    for (const char *hex = info->build_id; hex && hex[0] && hex[1]; hex += 2) {
        module->build_id[module->build_id_size++] =
            (uint8_t)(hex_digit_value(hex[0]) * 16 + hex_digit_value(hex[1]));
    }
    GElf_Phdr header;
    const uint8_t *contents = image_contents(module->image);
    for (int i = 0; module->build_id_size && gelf_getphdr(image_elf(module->image), i, &header);
         i++) {
        if (header.p_type != PT_NOTE || header.p_offset > info->file_size ||
            header.p_filesz > info->file_size - header.p_offset)
            continue;
        const uint8_t *notes = contents + header.p_offset;
        const uint8_t *id = memmem(notes, header.p_filesz, module->build_id, module->build_id_size);
        if (id)
            module->build_id_address = header.p_vaddr + (uint64_t)(id - notes);
    }
}

static struct module *find(struct module_cache *cache, const struct module_key *key)
{
    struct module *module;
    HASH_FIND(hh, cache->modules, key, sizeof *key, module);
    return module ? module_share(cache, module) : NULL;
}

static struct module *add(struct module_cache *cache, const struct module_key *key,
                          struct error *error, struct image *image)
{
    if (error) {
        message_verbose("%s", error->message);
        error_destroy(error);
        return NULL;
    }
    struct module *module = mem_zalloc(1, sizeof *module);
    module->key = *key;
    module->image = image;
    module->references = 1;
    locate_build_id(module);
    HASH_ADD(hh, cache->modules, key, sizeof module->key, module);
    return module;
}

struct module_key module_key_of_file(const struct stat *status)
{
    return (struct module_key){status->st_dev,
                               status->st_ino,
                               (uint64_t)status->st_size,
                               ns_from_timespec(status->st_mtim),
                               ns_from_timespec(status->st_ctim),
                               0};
}

uint64_t module_copy_number(const struct module *module)
{
    return hash_bytes(&module->key, sizeof module->key);
}

struct module *module_from_file(struct module_cache *cache, int fd, const struct file_facts *file,
                                uint64_t elf_offset, const char *path)
{
    struct module_key key = module_key_of_file(&file->status);
    key.elf_offset = elf_offset;
    struct module *module = find(cache, &key);
    if (module)
        return module;
    struct image *image = NULL;
    struct error *error = image_from_member(fd, elf_offset, path, &image);
    module = add(cache, &key, error, image);
    if (module)
        module->is_remote = file->is_remote;
    return module;
}

struct module *module_from_rebuilt(struct module_cache *cache, struct rebuilt_image *rebuilt,
                                   const char *name)
{
    CLEANUP_FREE uint8_t *bytes = TAKE(rebuilt->bytes);
    struct module_key key = {.inode = hash_bytes(bytes, rebuilt->size),
                             .size = rebuilt->size,
                             .elf_offset = rebuilt->elf_offset};
    struct module *module = find(cache, &key);
    if (module)
        return module;
    struct image *image = NULL;
    struct error *error = image_from_allocation(TAKE(bytes), rebuilt->size, name, &image);
    module = add(cache, &key, error, image);
    if (module) {
        module->is_in_memory = true;
        module->rebuilt_size = rebuilt->used;
        cache->rebuild_room -= rebuilt->used;
    }
    return module;
}

struct module *module_from_bytes(struct module_cache *cache, const void *bytes, size_t size,
                                 const char *name)
{
    struct module_key key = {.inode = hash_bytes(bytes, size), .size = size};
    struct module *module = find(cache, &key);
    if (module)
        return module;
    struct image *image = NULL;
    struct error *error = image_from_memory(bytes, size, name, &image);
    module = add(cache, &key, error, image);
    if (module)
        module->is_in_memory = true;
    return module;
}

bool module_explains(const struct module *module, const struct mapping *mapping)
{
    uint64_t offset = mapping->offset - module->key.elf_offset, bias;
    return mapping->executable ? image_has_code_at_offset(module->image, offset)
                               : image_load_bias(module->image, 0, offset, false, &bias);
}

static bool is_from_file(const struct module *module, const struct mapping *mapping,
                         const struct stat *file)
{
    if (!file)
        return !module->is_in_memory && module->key.inode == mapping->inode &&
               module->key.device == makedev(mapping->device_major, mapping->device_minor);
    struct module_key key = module_key_of_file(file);
    key.elf_offset = module->key.elf_offset;
    return memcmp(&key, &module->key, sizeof key) == 0;
}

struct module *module_find_open(struct module_cache *cache, const struct mapping *mapping,
                                const struct stat *file)
{
    /* An open file keeps its inode from being reused. It can be rewritten, so take the latest. */
    struct module *found = NULL;
    for (struct module *module = cache->modules; module; module = module->hh.next) {
        if (is_from_file(module, mapping, file) && module_explains(module, mapping))
            found = module;
    }
    return found ? module_share(cache, found) : NULL;
}

bool module_is_loaded_at(const struct module *module, const struct target *process, uint64_t bias)
{
    uint8_t loaded[BUILD_ID_LIMIT];
    size_t size = module->build_id_size;
    if (!process || !module->build_id_address)
        return false;
    return (!module->is_remote ||
            target_is_resident(process, bias + module->build_id_address, size)) &&
           target_read_memory(process, bias + module->build_id_address, loaded, size) == size &&
           memcmp(loaded, module->build_id, size) == 0;
}
