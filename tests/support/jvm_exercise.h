/* Reads a stack and a wait from a JVM that is made of arbitrary bytes, for the fuzzer and for a
 * seeded test. The bytes repeat all over the address space, so that every pointer leads somewhere.
 * They start with a byte for each choice and for each part of the layout. */
#pragma once

#include "base/clock.h"
#include "sampler/inspect/runtime/jvm/machine.h"
#include "sampler/inspect/runtime/jvm/stack.h"
#include "sampler/inspect/runtime/jvm/waits.h"
#include "sampler/inspect/runtime/names.h"
#include "sampler/inspect/runtime/runtime.h"
#include "sampler/target/live/process.h"

enum {
    MADE_UP_CHOICES = 8,
    MADE_UP_HEADER = MADE_UP_CHOICES + sizeof(struct jvm_layout) / JVM_WORD,
    MADE_UP_CODE = 0x10000,
    MADE_UP_INTERPRETER = 0x18000,
    MADE_UP_MAX_FRAMES = 64,
};

struct made_up_jvm {
    struct target target;
    const uint8_t *bytes;
    size_t size;
};

static inline size_t read_made_up_jvm(const struct target *target, uint64_t address, void *out,
                                      size_t size)
{
    const struct made_up_jvm *made_up = (const struct made_up_jvm *)target;
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = (address + done) % made_up->size;
        part = size - done < made_up->size - offset ? size - done : made_up->size - offset;
        memcpy((uint8_t *)out + done, made_up->bytes + offset, part);
    }
    return size;
}

static inline struct error *drop_jvm_record(void *context, const struct record *record)
{
    (void)context;
    (void)record;
    return NULL;
}

/* It is this process that the host and the unwinder see. */
static inline const struct runtime_host *made_up_jvm_host(void)
{
    static struct settings settings = {.sampling.max_frames = MADE_UP_MAX_FRAMES};
    static struct runtime_names names = {.sink = {drop_jvm_record, NULL}};
    static struct module_cache *cache;
    static struct runtime *runtime;
    struct target *self = NULL;
    if (runtime)
        return (const struct runtime_host *)runtime;
    if (live_target_open(getpid(), &self))
        abort();
    cache = module_cache_create(&settings.output, names.sink);
    runtime = runtime_create(
        &(struct runtime_host){.settings = &settings,
                               .target = self,
                               .space = space_create(cache, getpid(), self->machine, self),
                               .names = &names,
                               .sink = names.sink});
    runtime_detect(runtime, clock_unix());
    return (const struct runtime_host *)runtime;
}

static inline void make_up_jvm(struct jvm *vm, const uint8_t *header)
{
    static const unsigned versions[] = {8, 11, 17, 21, 25};
    uint64_t layout[sizeof vm->layout / JVM_WORD];
    for (size_t i = 0; i < COUNT_OF(layout); i++)
        layout[i] =
            header[MADE_UP_CHOICES + i] == UINT8_MAX ? JVM_ABSENT : header[MADE_UP_CHOICES + i];
    memcpy(&vm->layout, layout, sizeof layout);
    vm->layout.thread_list += vm->layout.thread_list == JVM_ABSENT ? 0 : MADE_UP_CODE;
    vm->version = versions[header[0] % COUNT_OF(versions)];
    vm->machine = header[7] & 1 ? &jvm_aarch64 : &jvm_x86_64;
    vm->collector = header[1] % 4;
    vm->compressed_oops = header[2] & 1;
    vm->compressed_classes = header[2] & 2;
    vm->compact_headers = header[2] & 4;
    vm->describes_all_code = header[2] & 8;
    vm->code_heap_count = 1;
    vm->code_heaps[0] =
        (struct jvm_code_heap){{MADE_UP_CODE, 2 * (uint64_t)MADE_UP_CODE}, MADE_UP_CODE, 7};
    vm->interpreter = (struct jvm_range){MADE_UP_INTERPRETER, 2 * (uint64_t)MADE_UP_CODE};
    vm->call_stub_return = MADE_UP_CODE + 0x100;
    vm->collection_counter = MADE_UP_CODE;
    vm->symbols.code = (struct jvm_range){MADE_UP_CODE, UINT64_MAX};
    vm->symbols.safepoint_state = vm->symbols.return_barrier = MADE_UP_CODE + header[3] * 8U;
    jvm_memory_refresh(&vm->memory);
}

static inline void explain_made_up_waits(struct jvm_threads *threads,
                                         const struct runtime_host *host,
                                         const struct sampled_thread *sampled, uint64_t thread)
{
    struct jvm *vm = threads->heap.vm;
    CLEANUP(finding_deinit) struct finding finding = {0};
    const struct inquiry inquiry = {
        .target = host->target, .tid = getpid(), .call = &(struct wait_call){0}};
    const struct jvm_inquiry wait = {&inquiry, &finding, host,   vm,
                                     threads,  sampled,  thread, jvm_thread_object(vm, thread)};
    jvm_explain_safepoint(&wait, false);
    jvm_explain_monitor(&wait);
    jvm_explain_initialiser(&wait);
    jvm_explain_object_wait(&wait);
    jvm_explain_park(&wait);
    jvm_append_virtual_thread(&threads->heap, wait.object, &finding.detail);
    jvm_class_field(vm, jvm_class_of(vm, wait.object), "a");
}

/* Returns how many Java frames were found. */
static inline size_t exercise_jvm(const uint8_t *data, size_t size)
{
    static struct jvm vm;
    if (size < MADE_UP_HEADER + JVM_WORD)
        return 0;
    static const struct target_ops ops = {.read_memory = read_made_up_jvm};
    static struct made_up_jvm made_up = {{.ops = &ops}, NULL, 0};
    made_up.bytes = data + MADE_UP_HEADER;
    made_up.size = (size - MADE_UP_HEADER) / JVM_WORD * JVM_WORD;
    vm.memory.target = &made_up.target;
    make_up_jvm(&vm, data);
    made_up.target.machine = vm.machine->machine;

    const struct runtime_host *host = made_up_jvm_host();
    CLEANUP(jvm_threads_deinit) struct jvm_threads threads = {.heap.vm = &vm};
    CLEANUP(jvm_stack_reader_deinit)
    struct jvm_stack_reader reader = {.code.methods = {.vm = &vm, .host = host},
                                      .heap = &threads.heap};
    DESTROY(snapshot) struct snapshot *snapshot = snapshot_create(1, 1, made_up.target.machine);
    const struct machine_info *machine = machine_info(made_up.target.machine);
    for (unsigned i = 0; i < machine->register_count; i++)
        registers_set(&snapshot->registers, i,
                      jvm_word(&vm, MADE_UP_CODE + i * (uint64_t)JVM_WORD));
    struct stack_frame innermost = {snapshot->registers.value[machine->pc], 0};
    uint64_t thread = MADE_UP_CODE + data[4] * 8U;
    struct runtime_stack stack = {0};
    jvm_stack_read(&reader,
                   &(struct runtime_sample){.snapshot = snapshot,
                                            .native = {&innermost, 1, STACK_WHOLE},
                                            .registers = &snapshot->registers},
                   thread, true, &stack);

    size_t java_frames = 0;
    ARRAY_FOR_EACH(frame, &stack.frames)
        java_frames += (frame->flags & FRAME_RUNTIME) != 0;
    struct sampled_thread *sampled = jvm_sampled_thread(&threads, 1);
    sampled->frames = stack.frames;
    sampled->sp = MADE_UP_CODE;
    if (data[5] == 1)
        jvm_threads_update(&threads, 0);
    ARRAY_PUSH(&threads.list, (struct java_thread){thread + JVM_WORD, {0, MADE_UP_INTERPRETER}});
    explain_made_up_waits(&threads, host, sampled, thread);
    if (data[6] == 1) {
        const struct jvm_table_symbols table = {thread,      thread + 8,  thread + 16, thread + 24,
                                                thread + 32, thread + 40, thread + 48};
        CLEANUP(buffer_deinit) struct buffer problem = {0};
        vm.symbols.tables = (struct jvm_tables){table, table, table, table};
        jvm_load(&vm, &problem);
    }
    return java_frames;
}
