#include "report/view/hang/stack.h"

#include "base/message.h"
#include "report/analysis/functions.h"
#include "report/analysis/hang_stack.h"
#include "report/text/short_name.h"
#include "report/view/source_text.h"

enum { SOURCE_WIDTH = 100 };

struct stack_line {
    const struct profile_frame *frame;
    bool library, guessed;
    bool interrupted; /* by a signal, whose handler is on the lines before */
};

typedef ARRAY(struct stack_line) stack_lines;

/* An entry to the kernel is marked too, but has no trampoline. */
static bool follows_trampoline(const struct profile_stack *stack, uint32_t index)
{
    return index &&
           stack->entries[index].flags & stack->entries[index - 1].flags & FRAME_INTERRUPTED;
}

static void list_frames(const struct profile *profile, uint32_t index, stack_lines *lines)
{
    const struct profile_stack *stack = &profile->stacks.items[index];
    for (uint32_t i = 0; i < stack->entry_count; i++) {
        const struct stack_entry *entry = &stack->entries[i];
        const struct profile_location *location = &profile->locations.items[entry->location];
        for (uint32_t j = 0; j < location->frame_count; j++) {
            const struct profile_frame *frame = &profile->frames.items[location->first_frame + j];
            ARRAY_PUSH(lines, (struct stack_line){
                                  .frame = frame,
                                  .library = !profile_frame_is_marker(profile, frame) &&
                                             (hang_is_library_frame(profile, frame) ||
                                              function_is_startup_code(
                                                  profile_function_of(profile, frame)->name)),
                                  .guessed = entry->flags & FRAME_GUESSED,
                                  .interrupted = j == 0 && follows_trampoline(stack, i),
                              });
        }
    }
}

/* Library frames with none of the program's outside them were called by nothing to show. */
static void fold(const struct profile *profile, stack_lines *lines)
{
    size_t own_end = 0, kept = 0;
    for (size_t i = 0; i < lines->count; i++) {
        if (!lines->items[i].library && !profile_frame_is_marker(profile, lines->items[i].frame))
            own_end = i + 1;
    }
    if (!own_end)
        return;
    bool is_whole = !profile_frame_is_marker(profile, lines->items[lines->count - 1].frame);
    for (size_t i = 0; i < (is_whole ? own_end : lines->count); i++) {
        struct stack_line line = lines->items[i];
        struct stack_line *last = kept ? &lines->items[kept - 1] : NULL;
        if (line.library && last && last->library && !line.interrupted) {
            last->frame = line.frame;
            last->guessed |= line.guessed;
            continue;
        }
        /* The way back from a handler. */
        if (line.interrupted && last && last->library && kept > 1)
            kept--;
        lines->items[kept++] = line;
    }
    lines->count = kept;
}

void hang_print_stack(const struct view_context *context, uint32_t index, unsigned indent)
{
    if (message_is_verbose()) {
        print_stack(context, index, indent);
        return;
    }
    CLEANUP_ARRAY stack_lines lines = {0};
    list_frames(context->profile, index, &lines);
    fold(context->profile, &lines);
    CLEANUP(buffer_deinit) struct buffer label = {0};
    ARRAY_FOR_EACH(line, &lines) {
        if (line->interrupted)
            fprintf(context->out, "%*s[a signal handler was called here]\n", (int)indent, "");
        label.length = 0;
        short_frame_label(context->profile, line->frame, &label);
        fprintf(context->out, "%*s", (int)indent, "");
        print_text(context->out, buffer_string(&label));
        fputs(line->guessed ? " (guessed)\n" : "\n", context->out);
    }
}

/* The target's debug information chooses the file, and a dump is made to be passed on. */
void hang_print_source_line(const struct view_context *context, const struct profile_frame *frame)
{
    if (!frame->file || !frame->line)
        return;
    CLEANUP(source_text_deinit) struct source_text source;
    source_text_init(&source, context, context->profile->locations.items[frame->location].module,
                     frame->file, SOURCE_FOR_OTHERS);
    if (frame->line > source.lines.count)
        return;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    source_text_append_line(&source, frame->line, &text);
    char *line = buffer_string(&text);
    line += strspn(line, " \t");
    for (char *tab = line; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    fprintf(context->out, "      %s%5u | ", view_style(context, STYLE_CYAN), frame->line);
    print_clipped(context->out, line, SOURCE_WIDTH);
    fprintf(context->out, "%s\n", view_style(context, STYLE_PLAIN));
}
