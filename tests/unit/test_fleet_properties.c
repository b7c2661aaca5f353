/* Random names through ranges and back, and random recordings through a launcher that tears lines.
 */
#include "tests/support/test.h"

#include "base/random.h"
#include "format/tagged_lines.h"
#include "report/common/host_list.h"
#include "report/model/mixed_output.h"
#include "report/text/ranges.h"

static void ranges_expand_to_the_names_that_made_them(UNUSED void **state)
{
    static const char *const stems[] = {"node", "n", "r1-n", "10.0.0.", "gpu0"};
    static const char *const suffixes[] = {"", "", "-ib", ".dc1.example"};
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        CLEANUP(interner_deinit) struct interner given = {0};
        CLEANUP(interner_deinit) struct interner expanded = {0};
        CLEANUP_ARRAY name_list names = {0};
        ARRAY_PUSH(&names, intern_string(&given, "node"));
        for (uint64_t left = random_below(&random, 200); left--;) {
            const char *stem = stems[random_below(&random, 1 + seed % 5)];
            int width = (int)random_below(&random, 4);
            int number = (int)(random_below(&random, 12) + (left % 2 ? 94 : 0));
            char name[64];
            snprintf(name, sizeof name, "%s%0*d%s", stem, width, number,
                     suffixes[random_below(&random, 1 + seed % 4)]);
            ARRAY_PUSH(&names, intern_string(&given, name));
        }
        CLEANUP(buffer_deinit) struct buffer text = {0};
        append_name_ranges(&text, &names, ALL_RANGES);
        assert_null(host_list_parse(buffer_string(&text), &expanded));
        assert_int_equal(expanded.entries.count, given.entries.count);
        ARRAY_FOR_EACH(name, &names)
            require(intern_find(&expanded, *name, strlen(*name)) != INTERN_NONE);
    }
}

static void long_lists_are_cut_and_counted(UNUSED void **state)
{
    const char *some[] = {"n9", "n10", "n12", "n14", "n15", "db"};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    append_name_ranges(&text, &(name_list){some, COUNT_OF(some), 0}, 3);
    assert_string_equal(buffer_string(&text), "db,n[9-10,12] and 2 more");
}

enum { HOSTS = 6, LINES = 30 };

static void write_host(uint64_t *random, unsigned host, struct buffer *bytes, struct buffer *text)
{
    for (uint32_t number = 0; number < LINES; number++) {
        struct tagged_line line = {.id = host, .number = number, .size = TAGGED_PART_SIZE};
        for (size_t i = 0; i < line.size; i++)
            line.part[i] = number ? (uint8_t)random_next(random) : (uint8_t)host;
        buffer_append(bytes, line.part, line.size);
        tagged_line_write(&line, text);
    }
}

/* No piece is shorter than a line, so none is torn twice. */
static void torn_lines_are_mended(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        uint64_t random = seed;
        struct buffer bytes[HOSTS] = {0}, texts[HOSTS] = {0};
        size_t sent[HOSTS] = {0}, left = 0;
        for (unsigned host = 0; host < HOSTS; host++) {
            write_host(&random, host, &bytes[host], &texts[host]);
            left += texts[host].length;
        }
        CLEANUP(buffer_deinit) struct buffer stream = {0};
        while (left) {
            size_t host = random_below(&random, HOSTS), size = 256 + random_below(&random, 600);
            size = size < texts[host].length - sent[host] ? size : texts[host].length - sent[host];
            if (seed % 2 && size)
                buffer_printf(&stream, "[1,%zu]<stdout>:", host);
            buffer_append(&stream, texts[host].data + sent[host], size);
            sent[host] += size;
            left -= size;
        }
        DESTROY(lines)
        struct lines *lines = lines_from_memory("stream", stream.data, stream.length);
        CLEANUP(mixed_output_deinit) struct mixed_output mixed = {0};
        assert_null(mixed_output_read(&mixed, lines));
        assert_int_equal(mixed.recordings.count, HOSTS);
        ARRAY_FOR_EACH(recording, &mixed.recordings) {
            require(recording->bytes.length == (size_t)LINES * TAGGED_PART_SIZE);
            assert_memory_equal(recording->bytes.data,
                                bytes[(uint8_t)recording->bytes.data[0]].data,
                                recording->bytes.length);
        }
        for (unsigned host = 0; host < HOSTS; host++) {
            buffer_deinit(&bytes[host]);
            buffer_deinit(&texts[host]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ranges_expand_to_the_names_that_made_them),
        TEST(long_lists_are_cut_and_counted),
        TEST(torn_lines_are_mended),
    };
    return RUN_TESTS(tests);
}
