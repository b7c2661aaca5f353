#include "resolve/command/answer.h"

#include "base/text.h"
#include "resolve/image/demangle.h"

void answers_deinit(struct answers *answers)
{
    ARRAY_FOR_EACH(name, &answers->demangled)
        free(*name);
    ARRAY_DEINIT(&answers->demangled);
    interner_deinit(&answers->name_ids);
    buffer_deinit(&answers->text);
}

void answer_address(struct answers *answers, uint64_t address, unsigned word_size)
{
    if (!answers->style.addresses)
        return;
    char digits[2 + 16] = "0x";
    size_t length = 2;
    for (unsigned shift = 8 * word_size; shift; shift -= 4)
        digits[length++] = "0123456789abcdef"[address >> (shift - 4) & 0xf];
    buffer_append(&answers->text, digits, length);
    buffer_append_string(&answers->text, answers->style.pretty ? ": " : "\n");
}

/* A program gets a name's bytes as they are, unless they would break the lines that it counts. */
static void append_name(struct answers *answers, const char *name)
{
    const char *end = strchrnul(name, '\n');
    if (answers->style.to_terminal || *end || memchr(name, '\033', (size_t)(end - name)))
        text_append_printable(&answers->text, name);
    else
        buffer_append(&answers->text, name, (size_t)(end - name));
}

static const char *function_name(struct answers *answers, const char *name)
{
    if (!name || !answers->style.demangle || name[0] != '_')
        return name ? name : "??";
    bool added;
    uint32_t id = intern(&answers->name_ids, &name, sizeof name, &added);
    if (added)
        ARRAY_PUSH(&answers->demangled, demangle_name(name, DEMANGLE_FULL));
    return answers->demangled.items[id] ? answers->demangled.items[id] : name;
}

static void append_frame(struct answers *answers, const struct source_frame *frame,
                         unsigned discriminator)
{
    struct buffer *text = &answers->text;
    if (answers->style.functions) {
        append_name(answers, function_name(answers, frame->linkage_name));
        buffer_append_string(text, answers->style.pretty ? " at " : "\n");
    }
    const char *file = frame->file ? frame->file : "??";
    append_name(answers, answers->style.base_names ? text_base_name(file) : file);
    buffer_append_char(text, ':');
    if (frame->line)
        buffer_append_decimal(text, frame->line);
    else
        buffer_append_char(text, '?');
    if (frame->line && discriminator) {
        buffer_append_string(text, " (discriminator ");
        buffer_append_decimal(text, discriminator);
        buffer_append_char(text, ')');
    }
    buffer_append_char(text, '\n');
}

static void append_unknown(struct answers *answers)
{
    if (answers->style.functions)
        buffer_append_string(&answers->text, answers->style.pretty ? "?? " : "??\n");
    buffer_append_string(&answers->text, "??:0\n");
}

void answer_name(struct answers *answers, const char *name)
{
    if (answers->style.functions) {
        append_name(answers, name);
        buffer_append_string(&answers->text, answers->style.pretty ? " at " : "\n");
    }
    buffer_append_string(&answers->text, "??:?\n");
}

void answer_frames(struct answers *answers, struct resolved_module *module, uint64_t address)
{
    if (!module) {
        append_unknown(answers);
        return;
    }
    struct resolution resolution;
    module_resolve(module, address, &resolution);
    struct source_frame innermost = resolution.frames[0];
    uint64_t offset;
    if (!innermost.file)
        innermost.file = resolution.symbol_file;
    if (!innermost.linkage_name && !innermost.file)
        innermost.linkage_name = module_data_symbol(module, address, &offset);
    if (!innermost.linkage_name && !innermost.file && !innermost.inlined) {
        append_unknown(answers);
        return;
    }
    append_frame(answers, &innermost, innermost.discriminator);
    for (size_t i = 1; answers->style.inlines && i < resolution.frame_count; i++) {
        if (answers->style.pretty)
            buffer_append_string(&answers->text, " (inlined by) ");
        /* addr2line repeats the innermost frame's discriminator. */
        append_frame(answers, &resolution.frames[i], innermost.discriminator);
    }
}
