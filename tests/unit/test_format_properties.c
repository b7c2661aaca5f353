/* Random records of every kind, made from the schemas, through the writer and the reader. */
#include "base/array.h"
#include "base/random.h"
#include "base/text.h"
#include "format/schema.h"
#include "format/writer.h"
#include "tests/support/classic.h"
#include "tests/support/reread.h"
#include "tests/support/test.h"

#define AT(type, record, field) (*(type *)((char *)(record) + (field)->offset)) /* NOLINT */

static uint64_t random_magnitude(uint64_t *seed)
{
    return random_below(seed, 4) ? random_next(seed) >> random_below(seed, 64) : 0;
}

static char *random_string(uint64_t *seed)
{
    static const char *const pieces[] = {"a",   "/",          " ",   "%",       "=",    ";",
                                         "\n",  "\r",         "\t",  "é",       "\xff", "\\012",
                                         "%20", " (deleted)", "#: ", "\033[2J", "😀",    "\u2028"};
    struct buffer text = {0};
    for (uint64_t left = random_below(seed, 6); left; left--)
        buffer_append_string(&text, pieces[random_below(seed, COUNT_OF(pieces))]);
    return test_own(buffer_take(&text));
}

static void *random_memory(uint64_t *seed, size_t size)
{
    uint8_t *bytes = test_own(mem_alloc(size + 1));
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_next(seed);
    return bytes;
}

static struct call_stack random_stack(uint64_t *seed)
{
    size_t count = random_below(seed, 6), kernel_count = random_below(seed, 3);
    struct stack_frame *frames = random_memory(seed, count * sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        uint32_t flags =
            (uint32_t)random_below(seed, 2) * (uint32_t)random_below(seed, FRAME_KERNEL);
        frames[i] = (struct stack_frame){random_magnitude(seed),
                                         flags | (i < kernel_count ? FRAME_KERNEL : 0)};
        uint64_t kind = i < kernel_count ? 0 : random_below(seed, 5);
        if (kind == 1)
            frames[i].flags |= FRAME_HIDDEN;
        else if (kind == 2)
            frames[i] =
                (struct stack_frame){random_below(seed, RUNTIME_FRAME_LIMIT), FRAME_RUNTIME};
    }
    return (struct call_stack){frames, count, (enum stack_end)random_below(seed, STACK_END_COUNT)};
}

static void randomize_field(uint64_t *seed, const struct field *field, struct record *record)
{
    uint64_t number = random_magnitude(seed);
    size_t count = random_below(seed, 4), word_count = 0;
    int64_t time = (int64_t)(number >> 2) * (count ? 1 : -1);
    switch (field->type) {
    case FIELD_BOOL:
        AT(bool, record, field) = number & 1;
        break;
    case FIELD_INT32:
    case FIELD_UINT32:
        AT(uint32_t, record, field) = (uint32_t)number;
        break;
    case FIELD_COUNT:
        AT(uint32_t, record, field) = (uint32_t)count;
        break;
    case FIELD_INT64:
    case FIELD_UINT64:
    case FIELD_HEX:
        AT(uint64_t, record, field) = count ? number : ~number;
        break;
    case FIELD_SECONDS:
    case FIELD_SAMPLE_TIME:
        AT(int64_t, record, field) = field->type == FIELD_SECONDS ? time : time / 1000 * 1000;
        break;
    case FIELD_STRING:
    case FIELD_NAME:
        AT(char *, record, field) = count || field->type == FIELD_NAME ? random_string(seed) : NULL;
        break;
    case FIELD_BYTES:
        AT(struct bytes, record, field) = (struct bytes){random_memory(seed, count), count};
        break;
    case FIELD_WORD:
        while (field->words[word_count])
            word_count++;
        AT(uint32_t, record, field) = (uint32_t)random_below(seed, word_count);
        break;
    case FIELD_IDS:
        AT(struct id_list, record, field) =
            (struct id_list){random_memory(seed, count * sizeof(pid_t)), count};
        break;
    case FIELD_STACK:
        AT(struct call_stack, record, field) = random_stack(seed);
        break;
    }
}

static struct sample_record random_sample(uint64_t *seed)
{
    struct sample_record sample = {.time = (int64_t)(random_magnitude(seed) >> 2) / 1000 * 1000,
                                   .tid = (pid_t)random_below(seed, INT32_MAX),
                                   .state = "RSDt"[random_below(seed, 5)],
                                   .syscall = (int32_t)random_below(seed, 3) - 1,
                                   .count = (uint32_t)random_below(seed, 3),
                                   .held = random_below(seed, 2),
                                   .in_kernel = random_below(seed, 2),
                                   .machine = (enum machine)random_below(seed, MACHINE_COUNT),
                                   .stack = random_stack(seed)};
    uint64_t rarity = 1 + random_below(seed, 20);
    for (unsigned i = 0; i < machine_info(sample.machine)->register_count; i++) {
        if (!random_below(seed, rarity))
            registers_set(&sample.registers, i, random_magnitude(seed));
    }
    return sample;
}

static struct mapping random_mapping(uint64_t *seed)
{
    uint64_t start = random_magnitude(seed) >> 2, bits = random_next(seed);
    const char *path = random_string(seed);
    return (struct mapping){start,
                            start + 1 + (bits >> 40),
                            random_magnitude(seed),
                            random_magnitude(seed),
                            (uint32_t)bits >> 20,
                            (uint32_t)bits >> 8,
                            bits & 1,
                            bits & 2,
                            bits & 4,
                            bits & 8,
                            *path && bits & 16,
                            path};
}

static struct record random_record(uint64_t *seed, enum record_kind kind)
{
    struct record record;
    memset(&record, 0, sizeof record);
    record.kind = kind;
    for (size_t i = 0; i < schema_of(kind)->field_count; i++)
        randomize_field(seed, &schema_of(kind)->fields[i], &record);
    if (kind == RECORD_SAMPLE)
        record.sample = random_sample(seed);
    else if (kind == RECORD_MAPPING)
        record.mapping.mapping = random_mapping(seed);
    else if (kind == RECORD_HEADER)
        record.header.version = FORMAT_VERSION;
    else if (kind == RECORD_THREAD)
        record.thread.tid &= INT32_MAX;
    return record;
}

static bool same_memory(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (!a_size || memcmp(a, b, a_size) == 0);
}

static bool same_stack(struct call_stack a, struct call_stack b)
{
    bool same = a.end == b.end && a.frame_count == b.frame_count;
    for (size_t i = 0; same && i < a.frame_count; i++)
        same = a.frames[i].address == b.frames[i].address && a.frames[i].flags == b.frames[i].flags;
    return same;
}

static bool same_field(const struct field *field, const struct record *a, const struct record *b)
{
    switch (field->type) {
    case FIELD_BOOL:
        return AT(bool, a, field) == AT(bool, b, field);
    case FIELD_INT32:
    case FIELD_UINT32:
    case FIELD_COUNT:
    case FIELD_WORD:
        return AT(uint32_t, a, field) == AT(uint32_t, b, field);
    case FIELD_STRING:
    case FIELD_NAME: {
        const char *x = AT(char *, a, field), *y = AT(char *, b, field);
        return x && y ? strcmp(x, y) == 0 : x == y;
    }
    case FIELD_BYTES: {
        struct bytes x = AT(struct bytes, a, field), y = AT(struct bytes, b, field);
        return same_memory(x.data, x.size, y.data, y.size);
    }
    case FIELD_IDS: {
        struct id_list x = AT(struct id_list, a, field), y = AT(struct id_list, b, field);
        return same_memory(x.ids, x.count * sizeof(pid_t), y.ids, y.count * sizeof(pid_t));
    }
    case FIELD_STACK:
        return same_stack(AT(struct call_stack, a, field), AT(struct call_stack, b, field));
    default:
        return AT(uint64_t, a, field) == AT(uint64_t, b, field);
    }
}

static bool same_attributes(const struct sample_record *a, const struct sample_record *b)
{
    return a->time == b->time && a->tid == b->tid && a->state == b->state &&
           a->syscall == b->syscall && a->count == b->count && a->held == b->held &&
           a->in_kernel == b->in_kernel && a->machine == b->machine;
}

static bool same_line(const struct mapping *a, const struct mapping *b)
{
    return a->start == b->start && a->end == b->end && a->offset == b->offset &&
           a->inode == b->inode && a->device_major == b->device_major &&
           a->device_minor == b->device_minor && a->readable == b->readable &&
           a->writable == b->writable && a->executable == b->executable && a->shared == b->shared &&
           a->deleted == b->deleted;
}

static bool same_record(const struct record *a, const struct record *b)
{
    bool same = a->kind == b->kind;
    for (size_t i = 0; same && i < schema_of(a->kind)->field_count; i++)
        same = same_field(&schema_of(a->kind)->fields[i], a, b);
    if (same && a->kind == RECORD_SAMPLE)
        return same_attributes(&a->sample, &b->sample) &&
               same_stack(a->sample.stack, b->sample.stack) &&
               memcmp(&a->sample.registers, &b->sample.registers, sizeof a->sample.registers) == 0;
    return same &&
           (a->kind != RECORD_MAPPING || same_line(&a->mapping.mapping, &b->mapping.mapping));
}

struct recording {
    struct record *records;
    size_t *ends; /* of each record's text */
    char *text;
    size_t size;
};

static struct recording random_recording(uint64_t seed, size_t count)
{
    struct recording recording = {.records = test_own(mem_zalloc(count, sizeof(struct record))),
                                  .ends = test_own(mem_zalloc(count, sizeof(size_t)))};
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        enum record_kind kind = i == 0  ? RECORD_THREAD
                                : i % 2 ? RECORD_SAMPLE
                                        : (enum record_kind)(i / 2 % RECORD_KIND_COUNT);
        recording.records[i] = random_record(&seed, kind);
        record_write(&recording.records[i], &text);
        recording.ends[i] = text.length;
    }
    recording.size = text.length;
    recording.text = test_own(buffer_take(&text));
    return recording;
}

static const struct record *next_record(struct reader *reader)
{
    const struct record *record;
    struct error *error = reader_next(reader, &record);
    if (error)
        test_fail("%s", error->message);
    return record;
}

static void write_then_read_is_the_identity(void **state UNUSED)
{
    enum { COUNT = 20000 };
    struct recording recording = random_recording(1, COUNT);
    DESTROY(lines) struct lines *lines = lines_from_memory("in", recording.text, recording.size);
    DESTROY(reader) struct reader *reader = reader_create(lines, 0);
    for (size_t i = 0, start = 0; i < COUNT; start = recording.ends[i++]) {
        const struct record *record = next_record(reader);
        if (!record || !same_record(record, &recording.records[i]))
            test_fail("changed: %.*s", (int)(recording.ends[i] - start), recording.text + start);
    }
    assert_null(next_record(reader));
    assert_null(reader_warning(reader, 0));
}

static void lazy_reading_gives_the_same_samples(void **state UNUSED)
{
    enum { COUNT = 4000 };
    struct recording recording = random_recording(2, COUNT);
    DESTROY(lines) struct lines *lines = lines_from_memory("in", recording.text, recording.size);
    DESTROY(reader)
    struct reader *reader = reader_create(lines, READER_LAZY_STACKS | READER_SKIP_REGISTERS);
    for (size_t i = 0; i < COUNT; i++) {
        const struct record *record = next_record(reader), *written = &recording.records[i];
        struct call_stack stack = {0};
        require(record && record->kind == written->kind);
        if (record->kind != RECORD_SAMPLE)
            continue;
        require(same_attributes(&record->sample, &written->sample));
        require(!record->sample.registers.known && !record->sample.stack.frame_count);
        require(!reader_expand_stack(reader, &stack) && same_stack(stack, written->sample.stack));
    }
}

static bool is_accepted(const char *text, unsigned flags)
{
    DESTROY(lines) struct lines *lines = lines_from_memory("in", text, strlen(text));
    DESTROY(reader) struct reader *reader = reader_create(lines, flags);
    const struct record *record;
    DESTROY(error) struct error *error = reader_next(reader, &record);
    return !error;
}

static void skipping_registers_refuses_what_reading_them_does(void **state UNUSED)
{
    uint64_t seed = 6;
    size_t refused = 0;
    for (int i = 0; i < 5000; i++) {
        struct record record = {.kind = RECORD_SAMPLE, .sample = random_sample(&seed)};
        record.sample.machine = MACHINE_X86_64;
        record.sample.registers.known = UINT64_MAX;
        CLEANUP(buffer_deinit) struct buffer text = {0};
        record_write(&record, &text);
        buffer_string(&text)[random_below(&seed, text.length)] = ";=r_ \tfxF"[i % 9];
        bool accepted = is_accepted(text.data, 0);
        if (accepted != is_accepted(text.data, READER_SKIP_REGISTERS))
            test_fail("they differ on %s", text.data);
        refused += !accepted;
    }
    assert_in_range(refused, 1000, 4500);
}

static void a_cut_at_any_byte_reads_up_to_the_cut(void **state UNUSED)
{
    enum { COUNT = 2 * RECORD_KIND_COUNT + 2 };
    struct recording recording = random_recording(3, COUNT);
    size_t whole = 0;
    for (size_t cut = 0; cut <= recording.size; cut++) {
        whole += whole < COUNT && recording.ends[whole] <= cut;
        struct reread read = reread_bytes(recording.text, cut);
        assert_string_equal(read.error, "");
        assert_memory_equal(read.text, recording.text, whole ? recording.ends[whole - 1] : 0);
        enum record_kind next = whole < COUNT ? recording.records[whole].kind : RECORD_KIND_COUNT;
        size_t start = whole ? recording.ends[whole - 1] : 0;
        bool has_bare_thread =
            next == RECORD_THREAD && memchr(recording.text + start, '\n', cut - start);
        bool has_totals = next == RECORD_TOTALS && cut + 1 == recording.ends[whole];
        assert_int_equal(read.record_count, whole + has_bare_thread + has_totals);
        bool is_cut = cut && recording.text[cut - 1] != '\n' && !has_totals;
        assert_int_equal(*read.warning != '\0', is_cut);
    }
}

static void a_classic_reader_reads_what_we_write(void **state UNUSED)
{
    enum { CYCLES = 20, COUNT = 2 * RECORD_KIND_COUNT * CYCLES };
    struct classic_counts counts = classic_read(random_recording(4, COUNT).text);
    assert_int_equal(counts.samples, COUNT / 2 + CYCLES);
    assert_int_equal(counts.mappings, CYCLES);
    assert_int_equal(counts.threads, CYCLES + 1);
}

static void a_recording_is_safe_to_print(void **state UNUSED)
{
    char *text = random_recording(5, 2000).text;
    for (char *at = text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    assert_string_equal(test_own(text_printable(text)), text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(write_then_read_is_the_identity),
        TEST(lazy_reading_gives_the_same_samples),
        TEST(skipping_registers_refuses_what_reading_them_does),
        TEST(a_cut_at_any_byte_reads_up_to_the_cut),
        TEST(a_classic_reader_reads_what_we_write),
        TEST(a_recording_is_safe_to_print),
    };
    return RUN_TESTS(tests);
}
