/* Gives ids to the frames of runtimes, and sends each before its first use in a file. */
#pragma once

#include "base/intern.h"
#include "format/record.h"

struct named_runtime_frame {
    struct runtime_frame_record record;
    bool sent;
};

/* A zeroed one with a sink is empty. */
struct runtime_names {
    struct record_sink sink; /* never fails */
    struct interner strings, keys;
    size_t text_size;
    ARRAY(struct named_runtime_frame) frames;
};

void runtime_names_deinit(struct runtime_names *names);
uint32_t runtime_names_find(struct runtime_names *names, const struct runtime_frame_record *frame);
void runtime_names_send(struct runtime_names *names, uint32_t id);
/* A new file has begun. */
void runtime_names_forget_sent(struct runtime_names *names);
