#include "report/analysis/slowest.h"

static void free_texts(const struct slow_call *call)
{
    free((void *)call->name);
    free((void *)call->arguments);
    free((void *)call->result);
}

void slowest_deinit(struct slowest *slowest)
{
    while (slowest->count)
        free_texts(&slowest->calls[--slowest->count]);
}

static char *copy_of(const char *text)
{
    return text ? mem_strdup(text) : NULL;
}

void slowest_offer(struct slowest *slowest, const struct slow_call *call)
{
    if (slowest->count == SLOWEST_COUNT) {
        if (call->duration <= slowest->calls[SLOWEST_COUNT - 1].duration)
            return;
        free_texts(&slowest->calls[--slowest->count]);
    }
    struct slow_call *place = &slowest->calls[slowest->count++];
    for (; place > slowest->calls && place[-1].duration < call->duration; place--)
        *place = place[-1];
    *place = *call;
    place->name = copy_of(call->name);
    place->arguments = copy_of(call->arguments);
    place->result = copy_of(call->result);
}
