/* What a Go binary says of its code, worked out once for each address. Addresses are the target's.
 */
#pragma once

#include "base/intern.h"
#include "resolve/image/go_functions.h"
#include "sampler/inspect/runtime/go/machine.h"
#include "sampler/inspect/runtime/runtime_ops.h"

enum { GO_INLINE_LIMIT = 32 };

struct go_named_frame {
    const char *function;
    struct stack_frame frame;
    bool is_library;
};

/* A bit for each word, set if it is a pointer that is still needed. */
struct pointer_map {
    const uint8_t *bits;
    uint32_t words;
    bool is_known;
};

/* A place where a frame stands. */
struct go_site {
    uint32_t id;
    uint64_t address; /* the ELF address: of the call, for a return address */
    struct go_frame frame;
    const struct go_named_frame *names; /* innermost first; none in a wrapper */
    size_t name_count;
    struct pointer_map locals, arguments;
    struct cursor stack_objects, open_defers;
    bool interrupts_caller;
    bool leaves_goroutine; /* for the thread's stack, and the frame pointers lead back */
    bool is_callback;      /* from C. Its frame is on the goroutine's stack */
    bool is_runtime;       /* all its names are of the runtime's own code */
};

struct go_code {
    const struct runtime_host *host;
    const struct go_machine *machine; /* NULL if its frames can only be named */
    struct image *image;
    uint64_t bias;
    struct go_table table;
    struct go_module module;
    uint64_t main;       /* the ELF address of runtime.main */
    int wrapper;         /* the `special` of functions that the compiler makes up */
    const char *library; /* where the source of the standard library was */
    size_t library_length;
    bool can_be_called; /* from C, on a thread that has no goroutine yet */
    bool has_plugins;
    struct interner keys;
    ARRAY(const struct go_site *) sites;
    struct arena storage;
};

/* With the table and the module filled in. False if they are not what they should be. */
bool go_code_init(struct go_code *code);
void go_code_deinit(struct go_code *code);

static inline bool go_code_has_address(const struct go_code *code, uint64_t address)
{
    return image_segment_at(code->image, address - code->bias);
}

/* NULL if no Go function is there. It lasts as long as the code. */
const struct go_site *go_site_at(struct go_code *code, uint64_t pc, bool is_return);
/* Appends the frames that a reader is shown. */
void go_site_append(const struct go_site *site, struct frame_array *frames);
/* The function that the instruction before a return address calls; false if it names none. */
bool go_callee_before(const struct go_code *code, uint64_t return_address, struct go_frame *callee);

/* A direct call in a function. */
struct go_call {
    uint64_t address; /* an ELF address */
    const char *callee;
};

struct go_calls {
    struct go_call *items;
    size_t count, capacity;
};

void go_list_calls(const struct go_code *code, const struct go_frame *function,
                   struct go_calls *calls);
bool go_name_is_among(const char *name, const char *const *names, size_t count);
#define GO_NAME_IS_AMONG(name, names) go_name_is_among(name, names, COUNT_OF(names))
