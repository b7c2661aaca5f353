/* The syscalls and calls of the timeline. Their number is bounded, so that the page stays quick. */
#include "report/view/html/page.h"

enum { SPAN_LIMIT = 250000, RARE_FAILURE_LIMIT = 50000, RARE_FAILURES_OF_A_KIND = 2000 };
/* Why a call failed is often at the end of a long path. */
enum { ARGUMENTS_LENGTH_LIMIT = 320, FAILED_ARGUMENTS_LENGTH_LIMIT = 4400 };
enum { RESULT_LENGTH_LIMIT = 240 };

static int compare_longest_first(const void *left, const void *right)
{
    const struct page_span *a = left, *b = right;
    if (a->is_rare_failure != b->is_rare_failure)
        return a->is_rare_failure ? -1 : 1;
    return COMPARE(b->duration, a->duration) ?: COMPARE(a->start, b->start);
}

static int compare_in_order(const void *left, const void *right)
{
    const struct page_span *a = left, *b = right;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->start, b->start) ?: COMPARE(a->depth, b->depth) ?: COMPARE(b->duration, a->duration);
}

/* A caller is at least as long as what it calls, so the nesting of the rest stays right. */
static void keep_longest(struct page_trace *trace)
{
    if (trace->spans.count <= SPAN_LIMIT)
        return;
    ARRAY_SORT(&trace->spans, compare_longest_first);
    for (; trace->spans.count > SPAN_LIMIT; trace->dropped++)
        free(trace->spans.items[--trace->spans.count].name);
    trace->shortest = trace->spans.items[SPAN_LIMIT - 1].duration;
}

/* A failure is quick, so the longest calls have few, and a flood of EAGAIN must not hide the rest.
 */
static bool count_failure(struct page_trace *trace, const struct syscall_record *syscall)
{
    if (!syscall->error || trace->rare_failures == RARE_FAILURE_LIMIT)
        return false;
    CLEANUP_FREE char *key = mem_format("%s %s", syscall->name, syscall->error);
    uint32_t kind = intern(&trace->failures, key, strlen(key), NULL);
    ARRAY_EXTEND_TO(&trace->failure_counts, (size_t)kind + 1);
    if (trace->failure_counts.items[kind] == RARE_FAILURES_OF_A_KIND)
        return false;
    trace->failure_counts.items[kind]++;
    trace->rare_failures++;
    return true;
}

static void describe_syscall(const struct syscall_record *syscall, bool is_rare_failure,
                             struct buffer *out)
{
    buffer_append(out, syscall->name, strlen(syscall->name) + 1);
    size_t start = out->length;
    buffer_printf(out, "(%s", syscall->arguments ?: "");
    page_shorten(
        out, start + (is_rare_failure ? FAILED_ARGUMENTS_LENGTH_LIMIT : ARGUMENTS_LENGTH_LIMIT));
    start = out->length;
    buffer_printf(out, ") = %s", syscall->result ?: "?");
    page_shorten(out, start + RESULT_LENGTH_LIMIT);
    buffer_printf(out, "%s%s", syscall->under_way ? " [under way]" : "",
                  syscall->unfinished ? " [unfinished]" : "");
}

static void describe_call(const struct call_record *call, struct buffer *out)
{
    buffer_append(out, call->function, strlen(call->function) + 1);
    if (call->end != CALL_RETURNED)
        buffer_append_string(out, call->end == CALL_UNWOUND ? " [unwound]" : " [unfinished]");
}

void page_trace_add(struct page_trace *trace, const struct record *record, uint32_t thread)
{
    struct page_span span;
    if (record->kind == RECORD_CALL)
        span = (struct page_span){record->call.time,
                                  record->call.duration,
                                  thread,
                                  record->call.depth,
                                  PAGE_SPAN_CALL,
                                  NULL,
                                  false};
    else if (record->kind == RECORD_SYSCALL)
        span = (struct page_span){record->syscall.time,
                                  record->syscall.duration,
                                  thread,
                                  UINT32_MAX,
                                  record->syscall.error ? PAGE_SPAN_FAILED : PAGE_SPAN_SYSCALL,
                                  NULL,
                                  count_failure(trace, &record->syscall)};
    else
        return;
    span.duration = span.duration < 0 ? 0 : span.duration;
    if (trace->dropped && span.duration <= trace->shortest && !span.is_rare_failure) {
        trace->dropped++;
        return;
    }
    struct buffer text = {0};
    if (record->kind == RECORD_SYSCALL)
        describe_syscall(&record->syscall, span.is_rare_failure, &text);
    else
        describe_call(&record->call, &text);
    span.name = buffer_take(&text);
    ARRAY_PUSH(&trace->spans, span);
    if (trace->spans.count == 2 * SPAN_LIMIT)
        keep_longest(trace);
}

void page_trace_finish(struct page_trace *trace)
{
    keep_longest(trace);
    ARRAY_SORT(&trace->spans, compare_in_order);
}

void page_trace_deinit(struct page_trace *trace)
{
    ARRAY_FOR_EACH(span, &trace->spans)
        free(span->name);
    ARRAY_DEINIT(&trace->spans);
    ARRAY_DEINIT(&trace->failure_counts);
    interner_deinit(&trace->failures);
}
