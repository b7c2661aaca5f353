/* Records to a profile. Memory follows distinct stacks and threads, and a held sample costs nothing
 * in the rounds for which it is held. */
#pragma once

#include "report/common/settings.h"
#include "report/model/profile.h"

/* The hooks are those of struct view, and may be NULL. */
struct builder_options {
    const struct report_filters *filters;
    struct resolver *resolver;
    bool timeline;
    bool native;          /* an interpreter's own frames in place of the language's */
    bool sample_records;  /* the record hook gets samples too */
    bool live;            /* keep each last.until current, at a cost in every round */
    bool connections;     /* keep them */
    bool reads_ahead;     /* the input is slow to come, and the report is wanted at its end */
    bool forgets_threads; /* keep only the latest recording's threads, processes and buckets */
    struct error *(*record)(void *context, const struct record *record,
                            const struct record_place *place);
    struct error *(*span)(void *context, const struct profile_span *span);
    void *context;
};

struct builder;
struct reader;

/* Adds to a zeroed profile, which outlives the builder. */
NEVER_NULL struct builder *builder_create(struct profile *profile,
                                          const struct builder_options *options);
void builder_destroy(struct builder *builder);
DEFINE_DESTROY(builder)

/* Before any input: a mapping that is to come. Its path may lead to a file that an earlier
 * recording has under another. */
void builder_preview_mapping(struct builder *builder, const struct mapping_record *mapping);
/* What follows is a new recording, whether or not it starts with a header. */
MUST_CHECK struct error *builder_begin_input(struct builder *builder, const char *path);
/* With a reader in READER_LAZY_STACKS mode, a sample's stack is parsed only if it is new.
 * Otherwise lazy_reader is NULL. An error does not name the input. */
MUST_CHECK struct error *builder_add(struct builder *builder, const struct record *record,
                                     struct reader *lazy_reader);
/* Whether the error of builder_add also spoils what was added before it. */
bool builder_is_muddled(const struct builder *builder);
MUST_CHECK struct error *builder_finish(struct builder *builder);
