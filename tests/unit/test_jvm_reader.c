/* The parts of the JVM's reader that need no JVM. */
#include "base/random.h"
#include "tests/support/jvm_exercise.h"
#include "tests/support/test.h"

static struct jvm *jvm_of_bytes(const void *bytes, size_t size)
{
    static const struct target_ops ops = {.read_memory = read_made_up_jvm};
    struct made_up_jvm *made_up = test_own(mem_alloc(sizeof *made_up));
    struct jvm *vm = test_own(mem_zalloc(1, sizeof *vm));
    *made_up = (struct made_up_jvm){{.ops = &ops}, bytes, size};
    vm->memory.target = &made_up->target;
    jvm_memory_refresh(&vm->memory);
    return vm;
}

static void compressed_numbers_read_back(UNUSED void **state)
{
    uint64_t seed = 18;
    uint8_t bytes[8] = {0};
    struct jvm *vm = jvm_of_bytes(bytes, sizeof bytes);
    for (unsigned round = 0; round < 5000; round++) {
        unsigned unused_bytes = round % 2, low_bytes = 192 - unused_bytes, size = 0;
        uint32_t value = (uint32_t)(random_next(&seed) >> (32 + round % 32)), left = value;
        for (; left >= low_bytes && size < 4; left = (left - low_bytes) / 64)
            bytes[size++] = (uint8_t)(192 + (left - low_bytes) % 64);
        bytes[size++] = (uint8_t)(left + unused_bytes);
        vm->version = unused_bytes ? 21 : 17;
        jvm_memory_refresh(&vm->memory);
        struct jvm_stream whole = jvm_stream_at(vm, MADE_UP_CODE, MADE_UP_CODE + size), cut = whole;
        assert_int_equal(jvm_stream_unsigned(&whole), value);
        require(!whole.failed && whole.next == whole.end);
        cut.end--;
        require(jvm_stream_unsigned(&cut) == 0 && cut.failed);
    }
}

static const char *symbol_text(const char *body)
{
    char bytes[64] = {(char)strlen(body)};
    memcpy(bytes + 2, body, strlen(body) + 1);
    struct jvm *vm = jvm_of_bytes(bytes, sizeof bytes);
    vm->layout.symbol_body = 2;
    struct buffer text = {0};
    return jvm_append_symbol(vm, MADE_UP_CODE, &text) ? test_own(buffer_take(&text)) : "refused";
}

static void symbols_become_utf8(UNUSED void **state)
{
    assert_string_equal(symbol_text("caf\xc3\xa9"), "caf\u00e9");
    assert_string_equal(symbol_text("\xed\xa0\xbd\xed\xb8\x80"), "\U0001F600");
    assert_string_equal(symbol_text("a\xc0\x80\xed\xa0\xbd"), "a\uFFFD\uFFFD");
    assert_string_equal(symbol_text("a\xff"), "refused");
    assert_string_equal(symbol_text(""), "refused");
}

/* Most words point to themselves or to the interpreter, so that lists and stacks are loops. */
static void a_jvm_of_noise_gives_bounded_stacks(UNUSED void **state)
{
    enum { WORDS = 32 };
    static const uint64_t likely[] = {MADE_UP_CODE, MADE_UP_INTERPRETER + 0x141, 0x4141410001, 0};
    uint64_t seed = 18;
    size_t total = 0;
    for (unsigned round = 0; round < 3000; round++) {
        uint8_t input[MADE_UP_HEADER + WORDS * JVM_WORD];
        for (size_t i = 0; i < MADE_UP_HEADER; i++)
            input[i] =
                (uint8_t)(i < MADE_UP_CHOICES ? random_next(&seed) : random_next(&seed) % 32 * 8);
        for (size_t i = 0; i < WORDS; i++) {
            uint64_t dice = random_next(&seed), word = dice % 16 < 4    ? likely[dice % 4]
                                                       : dice % 16 < 15 ? MADE_UP_CODE
                                                                        : dice;
            memcpy(input + MADE_UP_HEADER + i * JVM_WORD, &word, sizeof word);
        }
        size_t frames = exercise_jvm(input, sizeof input);
        require(frames <= 65 * (size_t)MADE_UP_MAX_FRAMES);
        total += frames;
    }
    require(total > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(compressed_numbers_read_back),
                                       TEST(symbols_become_utf8),
                                       TEST(a_jvm_of_noise_gives_bounded_stacks)};
    return RUN_TESTS(tests);
}
