/* Answers in the layout of addr2line. Addresses in no order would miss the processor's cache at
 * nearly every step of a lookup, so questions are gathered, and looked up in the order of their
 * addresses. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "resolve/resolver.h"

struct answer_style {
    bool addresses, functions, inlines, demangle, pretty, base_names;
    bool to_terminal;
};

/* A name as it is printed: a part of the answers' `labels`. */
struct label {
    size_t start, length;
};

/* Names of one kind, by their pointers. */
struct label_cache {
    struct interner ids;
    ARRAY(struct label) labels;
    const char *last_name;
    uint32_t last_id;
};

/* Zeroed but for the style and the word size, it is ready. */
struct answers {
    struct answer_style style;
    unsigned word_size;
    ARRAY(struct question) questions;
    ARRAY(struct answer_frame) frames;
    struct buffer labels, text;
    struct label_cache functions, files;
    struct interner given_names, warned;
    const char *last_problem;
};

void answers_deinit(struct answers *answers);
/* Asks what is known of an ELF address, which was given as `shown`. The module may be NULL. */
void answers_ask(struct answers *answers, uint64_t shown, struct resolved_module *module,
                 uint64_t address);
/* Adds an answer with the name of code that is in no file. */
void answers_add_name(struct answers *answers, uint64_t shown, const char *name);
/* Prints the answers in the order of the questions, and warns once of each module's problem. */
MUST_CHECK struct error *answers_flush(struct answers *answers);
