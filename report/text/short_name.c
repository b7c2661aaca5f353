#include "report/text/short_name.h"

#include "base/message.h"
#include "base/text.h"
#include "report/text/values.h"

enum { LONGEST_WHOLE_NAME = 56 };

/* The length of an operator whose signs are no brackets, or 0. */
static size_t operator_length(const char *text)
{
    if (text_starts_with(text, "operator()"))
        return strlen("operator()");
    if (text_starts_with(text, "operator"))
        return strlen("operator") + strspn(text + strlen("operator"), "<=>-");
    return text_starts_with(text, "->") ? 2 : 0;
}

/* Brackets that open a path stay, as in <T as Trait>::run or (anonymous namespace)::run. */
static char *empty_brackets(const char *name, char open, char close)
{
    struct buffer out = {0};
    size_t depth = 0;
    for (const char *at = name; *at;) {
        size_t length = operator_length(at);
        bool opens_path = at == name || strchr(": .", at[-1]);
        if (!length && *at == open && at[1] != close && (depth || !opens_path)) {
            if (!depth++)
                buffer_printf(&out, "%c...%c", open, close);
        } else if (!length && *at == close && depth) {
            depth--;
        } else if (!depth) {
            buffer_append(&out, at, length ? length : 1);
        }
        at += length ? length : 1;
    }
    if (depth) {
        out.length = 0;
        buffer_append_string(&out, name);
    }
    return buffer_take(&out);
}

void append_short_name(struct buffer *out, const char *name)
{
    if (strlen(name) <= LONGEST_WHOLE_NAME || message_is_verbose()) {
        buffer_append_string(out, name);
        return;
    }
    CLEANUP_FREE char *shorter = empty_brackets(name, '<', '>');
    CLEANUP_FREE char *shortest = empty_brackets(shorter, '(', ')');
    buffer_append_string(out, strlen(shorter) <= LONGEST_WHOLE_NAME ? shorter : shortest);
}

void short_frame_label(const struct profile *profile, const struct profile_frame *frame,
                       struct buffer *out)
{
    const char *name = profile_function_of(profile, frame)->name;
    CLEANUP(buffer_deinit) struct buffer label = {0};
    frame_label(profile, frame, &label);
    append_short_name(out, name);
    buffer_append_string(out, buffer_string(&label) + strlen(name));
}
