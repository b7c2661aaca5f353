#include "base/array.h"
#include "base/random.h"
#include "resolve/image/address_sort.h"
#include "tests/support/test.h"

struct item {
    uint64_t position, address, rank;
};

static int by_position(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address)
                                    : COMPARE(a->position, b->position);
}

static int by_rank(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->address != b->address || a->rank == b->rank)
        return by_position(a, b);
    return COMPARE(a->rank, b->rank);
}

static void it_agrees_with_qsort(void **state UNUSED)
{
    uint64_t seed = 1;
    for (int round = 0; round < 400; round++) {
        CLEANUP_ARRAY ARRAY(struct item) ours = {0}, theirs = {0};
        /* Only some bits differ, as among the addresses of one file. */
        uint64_t mask = random_below(&seed, UINT64_MAX) >> random_below(&seed, 64);
        mask <<= random_below(&seed, 64);
        for (uint64_t i = 0, count = random_below(&seed, round % 2 ? 5 : 600); i < count; i++) {
            struct item item = {i, random_below(&seed, UINT64_MAX) | ~mask, random_below(&seed, 4)};
            ARRAY_PUSH(&ours, item);
            ARRAY_PUSH(&theirs, item);
        }
        bool breaks_ties = round % 3;
        ARRAY_SORT_BY_ADDRESS(&ours, address, breaks_ties ? by_rank : NULL);
        ARRAY_SORT(&theirs, breaks_ties ? by_rank : by_position);
        for (size_t i = 0; i < ours.count; i++)
            assert_int_equal(ours.items[i].position, theirs.items[i].position);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(it_agrees_with_qsort)};
    return RUN_TESTS(tests);
}
