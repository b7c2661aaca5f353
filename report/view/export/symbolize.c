/* Copies a recording, and puts before each record the names that it is the first to need. */
#include "format/compressor.h"
#include "format/writer.h"
#include "report/view/view.h"

enum { PIECE_SIZE = 1 << 20 };

struct symbolizer {
    struct compressor *compressor; /* NULL for plain text */
    struct buffer text;
    size_t sites_written;
    struct interner named_locks;
    uint32_t recording;
};

static struct error *begin(struct view_context *context)
{
    struct symbolizer *symbolizer = context->state;
    if (context->settings->output)
        symbolizer->compressor = compressor_create(context->settings->output);
    return NULL;
}

static void write_piece(struct view_context *context, bool last)
{
    struct symbolizer *symbolizer = context->state;
    const char *text = buffer_string(&symbolizer->text);
    const struct buffer *piece =
        symbolizer->compressor
            ? compressor_run(symbolizer->compressor, text, symbolizer->text.length, last)
            : &symbolizer->text;
    if (piece->length)
        fwrite(piece->data, 1, piece->length, context->out);
    symbolizer->text.length = 0;
}

static void write_record(struct view_context *context, const struct record *record)
{
    struct symbolizer *symbolizer = context->state;
    record_write(record, &symbolizer->text);
    if (symbolizer->text.length >= PIECE_SIZE)
        write_piece(context, false);
}

static void place_tail_call(const struct profile *profile, const struct profile_site *site,
                            struct symbol_record *symbol)
{
    const struct profile_location *caller = &profile->locations.items[site->tail_caller];
    const struct profile_location *callee = &profile->locations.items[site->tail_callee];
    symbol->tail_caller = profile_module_key(&profile->modules.items[caller->module]);
    symbol->tail_caller_address = caller->address;
    symbol->tail_callee = profile_module_key(&profile->modules.items[callee->module]);
    symbol->tail_callee_address = callee->address;
    symbol->tail_position = site->tail_position;
}

static void write_site(struct view_context *context, const struct profile_site *site)
{
    const struct profile *profile = context->profile;
    const struct profile_location *location = &profile->locations.items[site->location];
    for (uint32_t i = 0; i < location->frame_count; i++) {
        const struct profile_frame *frame = &profile->frames.items[location->first_frame + i];
        const struct profile_function *function = profile_function_of(profile, frame);
        struct symbol_record symbol = {
            .module = profile_module_key(&profile->modules.items[location->module]),
            .offset = site->offset,
            .is_return = site->is_return,
            .address = location->address,
            .no_call = site->no_call,
            .function = function->name,
            .unnamed = !function->named,
            .file = frame->file,
            .line = frame->line,
            .inlined = frame->inlined,
            .declaration_file = function->declared ? function->file : NULL,
            .declaration_line = function->line,
        };
        if (frame->recovered)
            place_tail_call(profile, site, &symbol);
        write_record(context, &(struct record){RECORD_SYMBOL, .symbol = symbol});
    }
}

/* With no name too, so that a reader does not look for the binary. */
static void write_data_name(struct view_context *context, uint32_t process, uint64_t address)
{
    const struct data_name_record name = {context->profile->processes.items[process].pid, address,
                                          profile_data_name(context->profile, process, address)};
    write_record(context, &(struct record){RECORD_DATA_NAME, .data_name = name});
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct symbolizer *symbolizer = context->state;
    const struct profile *profile = context->profile;
    /* A classic file has no header to part it from the one before. */
    if (place->recording != symbolizer->recording && record->kind != RECORD_HEADER)
        write_record(context, &(struct record){RECORD_HEADER, .header.version = FORMAT_VERSION});
    symbolizer->recording = place->recording;
    if (record->kind == RECORD_SYMBOL || record->kind == RECORD_SYMBOL_SOURCE ||
        record->kind == RECORD_DATA_NAME)
        return NULL;
    while (symbolizer->sites_written < profile->sites.count)
        write_site(context, &profile->sites.items[symbolizer->sites_written++]);
    if (record->kind == RECORD_WAIT && record->wait.address)
        write_data_name(context, place->process, record->wait.address);
    if (record->kind == RECORD_LOCK_WAIT && record->lock_wait.lock.address) {
        const uint64_t key[] = {place->process, record->lock_wait.lock.address};
        bool added;
        intern(&symbolizer->named_locks, key, sizeof key, &added);
        if (added)
            write_data_name(context, place->process, key[1]);
    }
    write_record(context, record);
    return NULL;
}

static struct error *render(struct view_context *context)
{
    ARRAY_FOR_EACH(module, &context->profile->modules) {
        const struct symbol_source_record source = {profile_module_key(module),
                                                    module->names_source, module->problem};
        if (source.source)
            write_record(context, &(struct record){RECORD_SYMBOL_SOURCE, .symbol_source = source});
    }
    write_piece(context, true);
    return NULL;
}

static void deinit(void *state)
{
    struct symbolizer *symbolizer = state;
    if (symbolizer->compressor)
        compressor_destroy(symbolizer->compressor);
    buffer_deinit(&symbolizer->text);
    interner_deinit(&symbolizer->named_locks);
}

const struct view symbolize_view = {
    .name = "symbolize",
    .help = "a recording that needs no binaries",
    .suffixes = {".smp", ".smp.gz", ".smp.zst"},
    .flags = VIEW_RECORDING | VIEW_SAMPLE_RECORDS | VIEW_NATIVE,
    .state_size = sizeof(struct symbolizer),
    .begin = begin,
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
