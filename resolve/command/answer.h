/* Answers in the layout of addr2line. */
#pragma once

#include "base/intern.h"
#include "resolve/resolver.h"

struct answer_style {
    bool addresses, functions, inlines, demangle, pretty, base_names;
    bool to_terminal;
};

/* Zeroed but for the style, it is ready. */
struct answers {
    struct answer_style style;
    struct buffer text;
    struct interner name_ids; /* of mangled names' pointers */
    ARRAY(char *) demangled;
};

void answers_deinit(struct answers *answers);
/* Starts an answer. */
void answer_address(struct answers *answers, uint64_t address, unsigned word_size);
/* Ends it, with the name of code that is in no file. */
void answer_name(struct answers *answers, const char *name);
/* Ends it, with what is known of an ELF address. The module may be NULL. */
void answer_frames(struct answers *answers, struct resolved_module *module, uint64_t address);
