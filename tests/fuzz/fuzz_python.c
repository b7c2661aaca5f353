/* An interpreter's memory. Random bytes are no objects, so each two bytes of the input stand for a
 * word: a number, or a pointer into that memory, to a well-formed type or to a well-formed str. */
#include "sampler/inspect/runtime/python/survey.h"
#include "sampler/inspect/runtime/python/task_objects.h"
#include "sampler/inspect/runtime/python/waits.h"
#include "sampler/inspect/wait/inquiry.h"

#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { BASE = 0x10000, WORDS = 2048, TYPE_SIZE = 1024, TEXT_SIZE = 128, POOL = 32 };
enum { TYPES = WORDS * PYTHON_WORD, TEXTS = TYPES + POOL * TYPE_SIZE };
enum { MEMORY_SIZE = TEXTS + POOL * TEXT_SIZE, FLAG_OF_STR = 28, BUDGET = 100000, TID = 1 };

static const struct {
    const char *name;
    unsigned flag;
} types[] = {{"str", FLAG_OF_STR},
             {"int", 24},
             {"list", 25},
             {"tuple", 26},
             {"bytes", 27},
             {"dict", 29},
             {"Condition", 4},
             {"Event", 9},
             {"code", 0},
             {"cell", 0},
             {"set", 0},
             {"collections.deque", 0},
             {"module", 0},
             {"method", 0},
             {"function", 0},
             {"builtin_function_or_method", 0},
             {"coroutine", 0},
             {"_asyncio.Task", 0},
             {"Context", 0},
             {"_thread.lock", 0},
             {"_thread.RLock", 0},
             {"_queue.SimpleQueue", 0},
             {"_multiprocessing.SemLock", 0},
             {"_GeneratorContextManagerBase", 0},
             {"_BaseExitStack", 2}};

static const char *const texts[] = {"self",
                                    "__exit__",
                                    "wait",
                                    "waiter",
                                    "_lock",
                                    "gen",
                                    "acquire",
                                    "release",
                                    "result",
                                    "join",
                                    "data",
                                    "asyncio.tasks",
                                    "_active",
                                    "threading",
                                    "_all_tasks",
                                    "/lib/python3/threading.py",
                                    "/lib/python3/concurrent/futures/_base.py"};

static uint8_t memory[MEMORY_SIZE];

static void put(size_t offset, uint64_t word)
{
    memcpy(memory + offset, &word, sizeof word);
}

static void fill_pools(const struct python_layout *layout)
{
    enum { NAME_AT = TYPE_SIZE - 64, COMPACT_ASCII = 0x19 };
    memset(memory, 0, sizeof memory);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t type = TYPES + i * TYPE_SIZE;
        memcpy(memory + type + NAME_AT, types[i].name, strlen(types[i].name) + 1);
        put(type + layout->type_name, BASE + type + NAME_AT);
        put(type + layout->type_flags, UINT64_C(1) << types[i].flag);
        put(type + layout->type_dict_offset, layout->object_header + PYTHON_WORD);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t text = TEXTS + i * TEXT_SIZE;
        put(text + layout->object_type, BASE + TYPES);
        put(text + layout->object_header, strlen(texts[i]));
        put(text + layout->text_state, (uint64_t)COMPACT_ASCII << layout->text_kind_bit);
        memcpy(memory + text + layout->text_ascii_data, texts[i], strlen(texts[i]) + 1);
    }
}

static uint64_t word_for(unsigned cell)
{
    unsigned low = cell & 0x1fff;
    switch (cell >> 13) {
    case 0:
        return low;
    case 1:
        return BASE + TYPES + low % COUNT_OF(types) * TYPE_SIZE;
    case 2:
        return BASE + TEXTS + low % COUNT_OF(texts) * TEXT_SIZE;
    case 3:
        return low * UINT64_C(0x9e3779b97f4a7c15);
    case 4:
        return -(uint64_t)low;
    default:
        return BASE + low % WORDS * PYTHON_WORD;
    }
}

static size_t read_memory(const struct target *target __attribute__((unused)), uint64_t address,
                          void *out, size_t size)
{
    if (address - BASE > MEMORY_SIZE || size > MEMORY_SIZE - (address - BASE))
        return 0;
    memcpy(out, memory + (address - BASE), size);
    return size;
}

static bool list_threads(const struct target *target __attribute__((unused)), struct id_array *tids)
{
    ARRAY_PUSH(tids, TID);
    return true;
}

static bool read_stat(const struct target *target __attribute__((unused)), pid_t tid,
                      struct thread_stat *stat)
{
    *stat = (struct thread_stat){.forked_without_exec = true};
    return tid == TID;
}

static bool read_status(const struct target *target __attribute__((unused)), pid_t tid,
                        struct thread_status *status)
{
    *status = (struct thread_status){0};
    return tid == TID;
}

static void read_as_anything(struct python *python, uint64_t object)
{
    struct interpreter *interpreter = &python->interpreter;
    struct python_heap *heap = &interpreter->heap;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP_ARRAY struct address_array items = {0};
    CLEANUP_ARRAY struct python_frames frames = {0};
    CLEANUP_ARRAY struct claim_array claims = {0};
    if (text_append(heap, object, &text) && strlen(buffer_string(&text)) != text.length)
        abort();
    object_integer(heap, object);
    object_get(heap, object, "self");
    collection_items(heap, object, WORDS, &items);
    if (items.count > WORDS)
        abort();
    task_read_awaits(interpreter, object, &frames);
    interpreter_read_frames(interpreter, object, &frames);
    ARRAY_FOR_EACH(frame, &frames)
        code_line(heap->layout, frame->code, frame->offset);
    claims_collect(interpreter, &frames, &claims);
    survey_name(python, &frames, object + PYTHON_WORD, &text);
}

static void explain(struct python *python, uint64_t futex)
{
    CLEANUP(finding_deinit) struct finding finding = {0};
    struct wait_call call = {.shape = SHAPE_FUTEX, .subject = futex, .sp = BASE};
    python_explain_wait(python, &(struct inquiry){.target = python->host->target,
                                                  .tid = TID,
                                                  .call = &call,
                                                  .finding = &finding});
    ARRAY_FOR_EACH(holder, &finding.holders) {
        if (*holder != TID)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { OBJECTS_TRIED = 4 };
    static const struct target_ops ops = {.read_memory = read_memory,
                                          .list_threads = list_threads,
                                          .read_stat = read_stat,
                                          .read_status = read_status};
    const struct python_layout *layout =
        size > 2 ? python_layout_find(8 + data[0] % 8U, data[0] & 8) : NULL;
    if (!layout)
        return 0;
    fill_pools(layout);
    /* A short input repeats, so that every field of every object has a value. */
    size_t cells = (size - 1) / 2;
    for (size_t i = 0; i < WORDS; i++)
        put(i * PYTHON_WORD,
            word_for(data[1 + i % cells * 2] | (unsigned)data[2 + i % cells * 2] << 8));

    struct target target = {.ops = &ops, .pid = TID, .machine = MACHINE_X86_64};
    struct runtime_host host = {.target = &target};
    struct python python = {.host = &host, .binary.runtime = BASE};
    struct python_heap *heap = &python.interpreter.heap;
    interpreter_init(&python.interpreter, &target, layout, BASE);
    survey_begin(&python);
    heap->budget = BUDGET;
    struct python_thread *thread = python_thread(&python, TID);
    thread->state = (struct thread_state){.address = BASE,
                                          .ident = heap_word(heap, BASE, layout->thread_ident)};
    python_thread_name(&python, thread);
    explain(&python, heap_word(heap, BASE, 0));
    for (size_t i = 0; i < MIN(cells, OBJECTS_TRIED); i++)
        read_as_anything(&python, heap_word(heap, BASE, i * PYTHON_WORD));
    CLEANUP_ARRAY struct task_objects tasks = {0};
    task_objects_list(&python.interpreter, &tasks);
    interpreter_list_threads(&python.interpreter);
    python_layout_published(layout->minor, memory);

    survey_forget(&python);
    python_forget_threads(&python);
    ARRAY_DEINIT(&python.thread_objects);
    interpreter_deinit(&python.interpreter);
    return 0;
}
