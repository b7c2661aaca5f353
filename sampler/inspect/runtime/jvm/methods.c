#include "sampler/inspect/runtime/jvm/methods.h"

#include "base/clock.h"
#include "base/text.h"

#include <sys/param.h>

#define LONGEST_TRUST (100 * NS_PER_MS)
/* Code cannot be freed and its place be taken in less time than this. */
#define SHORTEST_REPLACEMENT (2 * NS_PER_MS)

enum { LINE_LIMIT = 16384, TABLE_SIZE_LIMIT = 32 << 20 };

static void clear_method(struct jvm_method *method)
{
    free(TAKE(method->name));
    free(TAKE(method->file));
    ARRAY_DEINIT(&method->lines);
}

static void destroy_method(struct jvm_method *method)
{
    clear_method(method);
    free(method);
}

void jvm_methods_deinit(struct jvm_methods *methods)
{
    HASH_DESTROY_ALL(methods->table, destroy_method);
    methods->size = 0;
}

/* With no counter, collections are taken to be as frequent as they could be. */
static uint32_t count_collections(struct jvm *vm)
{
    jvm_memory_refresh(&vm->memory);
    return vm->collection_counter ? jvm_u32(vm, vm->collection_counter)
                                  : (uint32_t)(clock_monotonic() / SHORTEST_REPLACEMENT);
}

void jvm_methods_begin(struct jvm_methods *methods, int64_t sample_time)
{
    uint32_t collections = count_collections(methods->vm);
    int64_t now = clock_unix();
    if (methods->size > TABLE_SIZE_LIMIT)
        jvm_methods_deinit(methods);
    if (collections != methods->collections)
        methods->calm_since = now;
    methods->collections = collections;
    methods->sample_time = sample_time;
    methods->now = MAX(now, methods->now + 1);
}

bool jvm_methods_end(struct jvm_methods *methods)
{
    if (count_collections(methods->vm) == methods->collections)
        return true;
    for (struct jvm_method *method = methods->table; method; method = method->hh.next) {
        if (method->last_read == methods->now) {
            method->first_read = clock_unix();
            method->was_alive = false;
        }
    }
    return false;
}

bool jvm_is_late(const struct jvm_methods *methods, int64_t first_read)
{
    return first_read > methods->sample_time + SHORTEST_REPLACEMENT;
}

bool jvm_may_have_collected(const struct jvm_methods *methods)
{
    return methods->calm_since > methods->sample_time;
}

/* The table follows the bytecode. Each entry is a step, in one byte if it is small. */
static void read_lines(struct jvm *vm, uint64_t constant, struct jvm_method *method)
{
    enum { LARGE_STEP = 0xff, LINE_BITS = 3 };
    uint64_t end =
        constant + (uint64_t)jvm_u32(vm, constant + vm->layout.constant_words) * JVM_WORD;
    struct jvm_stream stream = jvm_stream_at(vm, method->bytecode.end, end);
    struct jvm_line_start at = {0};
    for (uint8_t step; method->lines.count < LINE_LIMIT && (step = jvm_stream_byte(&stream));) {
        at.index += step == LARGE_STEP ? (uint32_t)jvm_stream_signed(&stream) : step >> LINE_BITS;
        at.line += step == LARGE_STEP ? (uint32_t)jvm_stream_signed(&stream)
                                      : step & ((1U << LINE_BITS) - 1);
        if (stream.failed || at.line > UINT16_MAX)
            break;
        ARRAY_PUSH(&method->lines, at);
    }
}

/* With its package's folders, since many packages have a file of the same name. */
static char *read_file_name(struct jvm *vm, uint64_t pool, uint64_t class, const char *class_name)
{
    const struct jvm_layout *layout = &vm->layout;
    uint16_t index =
        jvm_u16(vm, jvm_has(layout->pool_source_file) ? pool + layout->pool_source_file
                                                      : class + layout->class_source_file);
    CLEANUP(buffer_deinit) struct buffer path = {0};
    const char *last_dot = strrchr(class_name, '.');
    for (const char *next = class_name; last_dot && next <= last_dot; next++)
        buffer_append_char(&path, (char)(*next == '.' ? '/' : *next));
    return jvm_append_symbol(vm, jvm_pool_symbol(vm, pool, index), &path) ? buffer_take(&path)
                                                                          : NULL;
}

static bool is_library(const char *name)
{
    static const char *const packages[] = {"java.", "javax.", "jdk.", "sun.", "com.sun."};
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        if (text_starts_with(name, packages[i]))
            return true;
    }
    return strstr(name, "$$Lambda"); /* the JVM's own bridge to a lambda's body */
}

static void read_loader(struct jvm *vm, uint64_t class, struct jvm_method *method)
{
    enum { LOADER_HANDLES_SINCE = 11 };
    uint64_t data = jvm_word(vm, class + vm->layout.class_loader_data);
    uint64_t loader = jvm_handle_at(vm, data + vm->layout.loader_object, LOADER_HANDLES_SINCE);
    /* The JDK's own classes have no loader, and nor has what is left of one that was unloaded. */
    method->may_be_dead = !loader && !method->library;
    method->can_be_unloaded =
        method->may_be_dead ||
        (loader && !jvm_is_instance(vm, loader, "jdk/internal/loader/BuiltinClassLoader") &&
         !jvm_is_instance(vm, loader, "sun/misc/Launcher$AppClassLoader"));
}

static void read_method(struct jvm *vm, struct jvm_method *method)
{
    const struct jvm_layout *layout = &vm->layout;
    uint64_t constant = jvm_word(vm, method->address + layout->method_constant);
    uint64_t pool = jvm_word(vm, constant + layout->constant_pool);
    uint64_t class = jvm_word(vm, pool + layout->pool_class);
    CLEANUP(buffer_deinit) struct buffer name = {0};
    if (!jvm_is_instance_class(vm, class) || !jvm_append_class_name(vm, class, &name))
        return;
    method->file = read_file_name(vm, pool, class, buffer_string(&name));
    buffer_append_char(&name, '.');
    uint16_t name_index = jvm_u16(vm, constant + layout->constant_name);
    if (!jvm_append_symbol(vm, jvm_pool_symbol(vm, pool, name_index), &name))
        return;
    method->name = buffer_take(&name);
    method->library = is_library(method->name);
    read_loader(vm, class, method);
    uint64_t start = constant + layout->constant_size;
    method->bytecode =
        (struct jvm_range){start, start + jvm_u16(vm, constant + layout->constant_code_size)};
    if (jvm_u16(vm, constant + layout->constant_flags) & layout->constant_has_lines)
        read_lines(vm, constant, method);
    method->first_line = jvm_method_line(method, 0);
}

static size_t size_of(const struct jvm_method *method)
{
    return method->lines.capacity * sizeof *method->lines.items +
           (method->name ? strlen(method->name) : 0) + (method->file ? strlen(method->file) : 0);
}

/* A method that is on a stack is freed only by a collection that starts later. The limit on time is
 * for one that an agent has redefined. */
static bool is_current(const struct jvm_methods *methods, const struct jvm_method *method)
{
    return method->last_read == methods->now ||
           (method->name && method->was_alive && method->collections == methods->collections &&
            methods->now - method->last_read < LONGEST_TRUST);
}

/* A class that is loaded again often gets its old address. For another to have been there between,
 * a collection must have freed each. */
static bool may_have_come_back(const struct jvm_methods *methods, const struct jvm_method *method)
{
    return methods->collections - method->collections > (method->was_alive ? 1 : 0);
}

static void read_again(struct jvm_methods *methods, struct jvm_method *method)
{
    methods->size -= size_of(method);
    CLEANUP_FREE char *former = TAKE(method->name);
    clear_method(method);
    read_method(methods->vm, method);
    methods->size += size_of(method);
    if (!former || !method->name || strcmp(former, method->name) != 0 ||
        may_have_come_back(methods, method))
        method->first_read = clock_unix();
    method->last_read = methods->now;
    method->collections = methods->collections;
    method->was_alive = !jvm_may_have_collected(methods) && !method->may_be_dead;
    methods->has_unloadable |= method->name && method->can_be_unloaded;
}

const struct jvm_method *jvm_method_at(struct jvm_methods *methods, uint64_t address)
{
    if (!address || address % JVM_WORD)
        return NULL;
    struct jvm_method *method;
    HASH_FIND(hh, methods->table, &address, sizeof address, method);
    if (!method) {
        method = mem_zalloc(1, sizeof *method);
        method->address = address;
        methods->size += sizeof *method;
        HASH_ADD(hh, methods->table, address, sizeof address, method);
    }
    if (!is_current(methods, method))
        read_again(methods, method);
    return method->name ? method : NULL;
}

uint32_t jvm_method_line(const struct jvm_method *method, uint32_t index)
{
    struct jvm_line_start best = {0};
    if (index == JVM_UNKNOWN_INDEX)
        return 0;
    ARRAY_FOR_EACH(start, &method->lines) {
        if (start->index == index)
            return start->line;
        if (start->index < index && start->index >= best.index)
            best = *start;
    }
    return best.line;
}

struct stack_frame jvm_method_frame(const struct jvm_methods *methods,
                                    const struct jvm_method *method, uint32_t line, bool inlined)
{
    return runtime_frame(methods->host, &(struct runtime_frame_record){
                                            .function = method->name,
                                            .file = method->file,
                                            .line = line,
                                            .declaration_line = method->first_line,
                                            .inlined = inlined,
                                            .library = method->library,
                                        });
}
