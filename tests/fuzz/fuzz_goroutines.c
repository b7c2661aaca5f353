/* A real Go process, seen through damage to its memory and to its binary.
 *
 * Each 12 bytes of the input damage one word. Words of memory are chosen among those that a clean
 * run reads and finds not to be 0, and may be given the value of another, which makes loops. */
#include "base/clock.h"
#include "format/writer.h"
#include "sampler/inspect/runtime/names.h"
#include "sampler/inspect/runtime/runtime.h"
#include "sampler/target/live/process.h"
#include "sampler/target/space/code.h"

#include <assert.h>
#include <stdio.h>
#include <unistd.h>

enum { WORD = 8, DAMAGE_LIMIT = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct word {
    uint64_t address, value;
};

struct damage {
    uint32_t place, operand;
    uint8_t kind, shift, spare[2];
};

static struct {
    const struct target_ops *real_ops;
    struct target_ops ops;
    struct target *target;
    struct space *space;
    uint8_t *tables; /* in the binary */
    size_t tables_size;
    bool is_clean_run;
    ARRAY(struct word) words, damaged;
    size_t tasks, highest_holder;
} world;

static size_t read_damaged(const struct target *target, uint64_t address, void *out, size_t size)
{
    size = world.real_ops->read_memory(target, address, out, size);
    for (size_t at = 0; world.is_clean_run && at + WORD <= size; at += WORD) {
        struct word word = {.address = address + at};
        memcpy(&word.value, (uint8_t *)out + at, WORD);
        if (word.value)
            ARRAY_PUSH(&world.words, word);
    }
    ARRAY_FOR_EACH(word, &world.damaged) {
        if (size >= WORD && word->address - address <= size - WORD)
            memcpy((uint8_t *)out + (word->address - address), &word->value, WORD);
    }
    return size;
}

static struct error *check_record(void *context __attribute__((unused)),
                                  const struct record *record)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    record_write(record, &text);
    world.tasks += record->kind == RECORD_TASK;
    for (size_t i = 0; record->kind == RECORD_TASK && i < record->task.holders.count; i++) {
        if ((size_t)record->task.holders.ids[i] > world.highest_holder)
            world.highest_holder = (size_t)record->task.holders.ids[i];
    }
    return NULL;
}

static void read_tasks(void)
{
    static const struct settings settings = {.sampling.max_frames = 200};
    struct runtime_names names = {.sink = {check_record, NULL}};
    struct runtime *runtime = runtime_create(
        &(struct runtime_host){&settings, world.target, world.space, &names, names.sink});
    world.tasks = world.highest_holder = 0;
    if (runtime_detect(runtime, clock_unix()))
        runtime_tick(runtime, clock_unix(), true);
    assert(!world.highest_holder || world.highest_holder < world.tasks);
    runtime_destroy(runtime);
    runtime_names_deinit(&names);
}

/* It ends when its input does, and so with this process. */
static pid_t start_program(void)
{
    int input[2], output[2];
    if (pipe(input) || pipe(output))
        abort();
    pid_t pid = fork();
    if (!pid) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        close(input[1]);
        execlp("sh", "sh", "-c",
               "GOCACHE=$PWD/build/go-cache go build -tags=netgo -o build/fuzzed-goroutines "
               "fixtures/corpus/goroutines.go && exec build/fuzzed-goroutines assortment",
               NULL);
        _exit(1);
    }
    close(output[1]);
    char ready;
    if (read(output[0], &ready, 1) != 1)
        abort();
    return pid;
}

static bool find_tables(void *context __attribute__((unused)), const struct region *region)
{
    GElf_Shdr first, last;
    struct image *image = region->module->image;
    if (!image_section(image, ".rodata", &first) || !image_section(image, ".gopclntab", &last))
        return false;
    /* The image is a private mapping. */
    world.tables = (uint8_t *)(uintptr_t)image_contents(image) + first.sh_offset;
    world.tables_size = last.sh_offset + last.sh_size - first.sh_offset;
    return true;
}

static void world_init(void)
{
    pid_t pid = start_program();
    if (live_target_open(pid, &world.target))
        abort();
    world.real_ops = world.target->ops;
    world.ops = *world.real_ops;
    world.ops.read_memory = read_damaged;
    world.target->ops = &world.ops;
    static const struct output_settings no_store;
    world.space =
        space_create(module_cache_create(&no_store, (struct record_sink){check_record, NULL}), pid,
                     world.target->machine, world.target);
    world.is_clean_run = true;
    read_tasks();
    world.is_clean_run = false;
    space_visit_new_modules(world.space, &(uint64_t){0}, find_tables, NULL);
    assert(world.tasks > 10 && world.tables);
}

static void damage_memory(const struct damage *damage)
{
    struct word word = world.words.items[damage->place % world.words.count];
    const uint64_t values[] = {world.words.items[damage->operand % world.words.count].value,
                               word.address, word.value + (uint64_t)(int8_t)damage->operand,
                               (uint64_t)(int32_t)damage->operand << damage->shift % 64};
    word.value = values[damage->kind / 2 % COUNT_OF(values)];
    ARRAY_PUSH(&world.damaged, word);
}

/* Doing it twice undoes it. */
static void flip_binary(const struct damage *damages, size_t count)
{
    for (const struct damage *damage = damages; damage < damages + count; damage++) {
        for (size_t i = 0; damage->kind % 2 && i <= damage->shift; i++)
            world.tables[(damage->place + i) % world.tables_size] ^=
                (uint8_t)(damage->operand >> i % 4 * 8);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!world.space)
        world_init();
    struct damage damages[DAMAGE_LIMIT];
    size = size < sizeof damages ? size : sizeof damages;
    size_t count = size / sizeof *damages;
    memcpy(damages, data, size);
    world.damaged.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (damages[i].kind % 2 == 0)
            damage_memory(&damages[i]);
    }
    flip_binary(damages, count);
    read_tasks();
    flip_binary(damages, count);
    return 0;
}
