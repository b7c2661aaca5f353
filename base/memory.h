/* Allocation that cannot fail: when memory runs out the program says so and exits with 1. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define VPRINTF_LIKE(format_index) __attribute__((format(printf, format_index, 0)))
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *mem_alloc(size_t size);
NEVER_NULL void *mem_zalloc(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *old, size_t count, size_t size);
NEVER_NULL void *mem_copy(const void *bytes, size_t size);
NEVER_NULL char *mem_strdup(const char *text);
NEVER_NULL char *mem_strndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1) char *mem_format(const char *format, ...);
NEVER_NULL VPRINTF_LIKE(1) char *mem_vformat(const char *format, va_list arguments);

_Noreturn void mem_exhausted(void);
