#include "format/register_skip.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __SSE2__
#include <emmintrin.h>

enum { WINDOW = 64 };

/* A bit for each byte of a window. */
struct classes {
    uint64_t semicolon, equals, letter_r, underscore, hex, blank;
};

static inline uint64_t bits_of(__m128i matches, int offset)
{
    return (uint64_t)(unsigned)_mm_movemask_epi8(matches) << offset;
}

static inline __m128i equal_to(__m128i bytes, char character)
{
    return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(character));
}

static inline __m128i between(__m128i bytes, char first, char last)
{
    return _mm_and_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8((char)(first - 1))),
                         _mm_cmplt_epi8(bytes, _mm_set1_epi8((char)(last + 1))));
}

static inline struct classes classify(const char *window)
{
    struct classes classes = {0};
#pragma GCC unroll 4
    for (int i = 0; i < WINDOW; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(window + i));
        classes.semicolon |= bits_of(equal_to(bytes, ';'), i);
        classes.equals |= bits_of(equal_to(bytes, '='), i);
        classes.letter_r |= bits_of(equal_to(bytes, 'r'), i);
        classes.underscore |= bits_of(equal_to(bytes, '_'), i);
        classes.hex |= bits_of(_mm_or_si128(between(bytes, '0', '9'), between(bytes, 'a', 'f')), i);
        classes.blank |= bits_of(_mm_or_si128(equal_to(bytes, '\t'), equal_to(bytes, ' ')), i);
    }
    return classes;
}

static bool has_run_of_17(uint64_t bits)
{
    for (int length = 1; length < 16; length *= 2)
        bits &= bits >> length;
    return bits & bits >> 1;
}

/* The window starts at a semicolon. Returns where its last whole register ends, or 0. */
static int skip_window(const char *window)
{
    struct classes is = classify(window);
    uint64_t other_keys = is.semicolon & ~(is.letter_r >> 1 & is.underscore >> 2);
    uint64_t stops = is.blank | other_keys, first_stop = stops & -stops;
    uint64_t ends = (is.semicolon & (first_stop - 1)) | first_stop;
    int length = 63 - __builtin_clzll(ends | 1);
    uint64_t inside = (UINT64_C(1) << length) - 1;
    /* Adding a value's first bit to its digits carries to the byte after them. */
    uint64_t values = (is.equals & inside) << 1, digits = is.hex & inside;
    bool is_sound = !(values & ~digits) && ((digits + values) & ~digits) == (ends & ~UINT64_C(1)) &&
                    !has_run_of_17(digits);
    return is_sound ? length : 0;
}

const char *register_text_skip(const char *at, const char *end)
{
    for (int step; end - at >= WINDOW && *at == ';' && (step = skip_window(at));)
        at += step;
    return at;
}

#else

const char *register_text_skip(const char *at, __attribute__((unused)) const char *end)
{
    return at;
}

#endif
