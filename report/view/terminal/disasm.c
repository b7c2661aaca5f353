/* The hottest functions as instructions, with their hits and source lines. */
#include "base/message.h"
#include "base/text.h"
#include "report/analysis/code_hits.h"
#include "report/view/listing.h"
#include "report/view/terminal/branch_target.h"
#include "report/view/view.h"

#include <inttypes.h>

enum { HOTTEST_FUNCTIONS = 10, WHOLE_FUNCTION_LIMIT = 1000, LONG_FUNCTION_CONTEXT = 8 };

struct disassembler {
    const struct view_context *context;
    struct code_list code;
    struct interner source_keys;
    ARRAY(struct source_text) sources;
    struct buffer line, place; /* scratch; the source position printed last */
};

struct step {
    uint64_t address, hits;
    unsigned size;
    bool shown;
};

typedef ARRAY(struct step) step_list;

static const struct source_text *find_source(struct disassembler *state, uint32_t module,
                                             const char *path)
{
    CLEANUP_FREE char *key = mem_format("%" PRIu32 " %s", module, path);
    bool added;
    uint32_t index = intern(&state->source_keys, key, strlen(key), &added);
    ARRAY_EXTEND_TO(&state->sources, index + 1);
    struct source_text *text = &state->sources.items[index];
    if (added)
        source_text_init(text, state->context, module, path, SOURCE_FOR_USER);
    if (added && text->newer)
        message_warning("%s is newer than its binary, so the wrong lines may be shown", path);
    return text;
}

static void print_source_line(struct disassembler *state, uint32_t module, uint64_t address)
{
    const struct view_context *context = state->context;
    struct resolution resolution;
    module_resolve(context->profile->modules.items[module].resolved, address, &resolution);
    struct source_frame frame = resolution.frames[0];
    if (!frame.file || !frame.line)
        return;
    CLEANUP_FREE char *place = frame.inlined && frame.function
                                   ? mem_format("%s:%u (%s, inlined)", text_base_name(frame.file),
                                                frame.line, frame.function)
                                   : mem_format("%s:%u", text_base_name(frame.file), frame.line);
    if (strcmp(place, buffer_string(&state->place)) == 0)
        return;
    state->place.length = state->line.length = 0;
    buffer_append_string(&state->place, place);
    source_text_append_line(find_source(state, module, frame.file), frame.line, &state->line);
    const char *text = buffer_string(&state->line);
    text += strspn(text, " \t");
    fprintf(context->out, "%8s%s; ", "", view_style(context, STYLE_CYAN));
    print_text(context->out, place);
    fprintf(context->out, "%s%s%s\n", *text ? "  " : "", text, view_style(context, STYLE_PLAIN));
}

/* A hit is known to start an instruction, so one that would run over it is cut there. That brings
 * the sweep back in step after bytes that could not be decoded. */
static void sweep(const struct code_hits *code, struct decoder *decoder, const uint8_t *bytes,
                  step_list *steps)
{
    const struct instruction_hit *hit = code->instructions.items;
    const struct instruction_hit *end = hit + code->instructions.count;
    for (uint64_t address = code->start; address < code->end;) {
        struct step step = {.address = address};
        while (hit < end && hit->address <= address)
            step.hits += hit++->hits;
        uint64_t limit = hit < end && hit->address < code->end ? hit->address : code->end;
        struct instruction instruction;
        decoder_decode(decoder, bytes + (address - code->start), limit - address, address,
                       &instruction);
        step.size = instruction.size;
        ARRAY_PUSH(steps, step);
        address += step.size;
    }
}

static void choose_steps(step_list *steps, int64_t context)
{
    for (int backwards = 0; backwards <= 1; backwards++) {
        int64_t left = -1;
        for (size_t i = 0; i < steps->count; i++) {
            struct step *step = &steps->items[backwards ? steps->count - 1 - i : i];
            left = step->hits ? context : left - 1;
            step->shown |= context < 0 || left >= 0;
        }
    }
}

static void format_instruction(struct resolved_module *module,
                               const struct instruction *instruction, const uint8_t *bytes,
                               struct buffer *out)
{
    out->length = 0;
    buffer_printf(out, "%8" PRIx64 ":  ", instruction->address);
    if (instruction->kind == INSTRUCTION_UNKNOWN) {
        buffer_append_string(out, ".byte  ");
        for (unsigned i = 0; i < instruction->size; i++)
            buffer_printf(out, "%s0x%02x", i ? "," : " ", bytes[i]);
    } else if (*instruction->operands) {
        buffer_printf(out, "%-7s %s", instruction->mnemonic, instruction->operands);
        branch_target_append(module, instruction, out);
    } else {
        buffer_append_string(out, instruction->mnemonic);
    }
}

/* False if the code is not at hand. */
static bool print_instructions(struct disassembler *state, const struct code_hits *code,
                               const struct hit_listing *listing)
{
    struct resolved_module *module = state->context->profile->modules.items[code->module].resolved;
    size_t size = 0;
    const uint8_t *bytes = code->end > code->start ? module_code(module, code->start, &size) : NULL;
    if (!bytes || size < code->end - code->start)
        return false;
    DESTROY(decoder)
    struct decoder *decoder = decoder_create(image_info(module_image(module))->elf_machine);
    if (!decoder)
        return false;
    CLEANUP_ARRAY step_list steps = {0};
    sweep(code, decoder, bytes, &steps);
    int64_t context = state->context->settings->context_lines;
    if (context < 0 && code->hits && steps.count > WHOLE_FUNCTION_LIMIT) {
        context = LONG_FUNCTION_CONTEXT;
        fprintf(listing->out, "%8s; only around its hits: -w %zu shows all of it\n", "",
                steps.count);
    }
    choose_steps(&steps, context);
    state->place.length = 0;
    ARRAY_FOR_EACH(step, &steps) {
        if (!step->shown) {
            if (step == steps.items || step[-1].shown)
                listing_print_line(listing, 0, "...");
            state->place.length = 0;
            continue;
        }
        const uint8_t *at = bytes + (step->address - code->start);
        struct instruction instruction;
        decoder_decode(decoder, at, step->size, step->address, &instruction);
        print_source_line(state, code->module, step->address);
        format_instruction(module, &instruction, at, &state->line);
        listing_print_line(listing, step->hits, buffer_string(&state->line));
    }
    return true;
}

static void print_addresses(struct disassembler *state, const struct code_hits *code,
                            const struct hit_listing *listing)
{
    const struct profile *profile = state->context->profile;
    listing_print_line(listing, 0, "; its code is not at hand, so only addresses are listed");
    ARRAY_FOR_EACH(hit, &code->instructions) {
        state->line.length = 0;
        buffer_printf(&state->line, "%8" PRIx64 ":  ", hit->address);
        frame_label(profile,
                    &profile->frames.items[profile->locations.items[hit->location].first_frame],
                    &state->line);
        CLEANUP_FREE char *text = text_printable(buffer_string(&state->line));
        listing_print_line(listing, hit->hits, text);
    }
}

static void print_function(struct disassembler *state, const struct code_hits *code)
{
    const struct view_context *context = state->context;
    const struct profile *profile = context->profile;
    fputs(view_style(context, STYLE_BOLD), context->out);
    print_text(context->out, profile->functions.items[code->function].name);
    fprintf(context->out, "%s: %" PRIu64 " hit%s (%s), in ", view_style(context, STYLE_PLAIN),
            code->hits, plural(code->hits), format_percent(code->hits, profile->count).text);
    listing_print_module(context->out, &profile->modules.items[code->module]);
    fputc('\n', context->out);
    struct hit_listing listing = {context->out, context->color, 0};
    ARRAY_FOR_EACH(hit, &code->instructions)
        if (hit->hits > listing.hottest)
            listing.hottest = hit->hits;
    if (!print_instructions(state, code, &listing))
        print_addresses(state, code, &listing);
    fputc('\n', context->out);
}

static struct error *render_disasm(struct view_context *context)
{
    struct disassembler *state = context->state;
    const regex_t *focus = context->settings->filters.focus;
    struct hit_options options = listing_options(context->settings);
    state->context = context;
    code_list_init(&state->code, context->profile, &options, focus);
    size_t shown =
        focus || state->code.count < HOTTEST_FUNCTIONS ? state->code.count : HOTTEST_FUNCTIONS;
    uint64_t hits = 0;
    for (size_t i = 0; i < shown; i++) {
        print_function(state, &state->code.items[i]);
        hits += state->code.items[i].hits;
    }
    uint64_t total = context->profile->count;
    fprintf(context->out, "Total: %" PRIu64 " hit%s", total, plural(total));
    if (!options.inclusive)
        fprintf(context->out, ", %" PRIu64 " of them above", hits);
    fputc('\n', context->out);
    fflush(context->out);
    if (shown < state->code.count)
        message_info("%zu more functions have hits: --focus REGEX chooses among them",
                     state->code.count - shown);
    else if (shown && !hits)
        message_info(
            "all hits are in what these functions call: --inclusive shows them at the calls");
    return NULL;
}

static void disassembler_deinit(void *memory)
{
    struct disassembler *state = memory;
    code_list_deinit(&state->code);
    interner_deinit(&state->source_keys);
    ARRAY_FOR_EACH(text, &state->sources)
        source_text_deinit(text);
    ARRAY_DEINIT(&state->sources);
    buffer_deinit(&state->line);
    buffer_deinit(&state->place);
}

const struct view disasm_view = {
    .name = "disasm",
    .help = "the hottest functions, with the hits of each instruction",
    .flags = VIEW_NEEDS_SAMPLES | VIEW_NATIVE,
    .state_size = sizeof(struct disassembler),
    .render = render_disasm,
    .deinit = disassembler_deinit,
};
