#include "resolve/command/answer.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/message.h"
#include "base/text.h"
#include "resolve/image/address_sort.h"
#include "resolve/image/demangle.h"

enum { WRITE_SIZE = 64 << 10 };
/* How many answers ahead of the printing each step towards their names is fetched. */
enum { FRAMES_AHEAD = 24, LABELS_AHEAD = 16, TEXT_AHEAD = 8 };

struct question {
    uint64_t shown, address;
    struct resolved_module *module;
    uint32_t first_frame, frame_count; /* no frames when nothing is known */
};

struct answer_frame {
    uint32_t function, file; /* in the label caches */
    unsigned line, discriminator;
};

static void label_cache_deinit(struct label_cache *cache)
{
    interner_deinit(&cache->ids);
    ARRAY_DEINIT(&cache->labels);
}

void answers_deinit(struct answers *answers)
{
    ARRAY_DEINIT(&answers->questions);
    ARRAY_DEINIT(&answers->frames);
    buffer_deinit(&answers->labels);
    buffer_deinit(&answers->text);
    label_cache_deinit(&answers->functions);
    label_cache_deinit(&answers->files);
    interner_deinit(&answers->given_names);
    interner_deinit(&answers->warned);
}

/* A program gets a name's bytes as they are, unless they would break the lines that it counts. */
static struct label add_label(struct answers *answers, const char *name)
{
    size_t start = answers->labels.length, length = strcspn(name, "\n\033");
    if (answers->style.to_terminal || name[length])
        text_append_printable(&answers->labels, name);
    else
        buffer_append(&answers->labels, name, length);
    return (struct label){start, answers->labels.length - start};
}

static struct label add_function_label(struct answers *answers, const char *name)
{
    CLEANUP_FREE char *demangled =
        answers->style.demangle ? demangle_name(name, DEMANGLE_FULL) : NULL;
    return add_label(answers, demangled ? demangled : name);
}

static struct label add_file_label(struct answers *answers, const char *path)
{
    return add_label(answers, answers->style.base_names ? text_base_name(path) : path);
}

static uint32_t find_label(struct answers *answers, struct label_cache *cache, const char *name,
                           struct label (*add)(struct answers *, const char *))
{
    name = name ? name : "??";
    if (name == cache->last_name)
        return cache->last_id;
    bool added;
    cache->last_name = name;
    cache->last_id = intern(&cache->ids, &name, sizeof name, &added);
    if (added)
        ARRAY_PUSH(&cache->labels, add(answers, name));
    return cache->last_id;
}

static void add_frame(struct answers *answers, struct question *question,
                      const struct source_frame *frame, unsigned discriminator)
{
    if (!question->frame_count++)
        question->first_frame = (uint32_t)answers->frames.count;
    const char *function = answers->style.functions ? frame->linkage_name : NULL;
    ARRAY_PUSH(&answers->frames,
               (struct answer_frame){
                   find_label(answers, &answers->functions, function, add_function_label),
                   find_label(answers, &answers->files, frame->file, add_file_label), frame->line,
                   discriminator});
}

void answers_ask(struct answers *answers, uint64_t shown, struct resolved_module *module,
                 uint64_t address)
{
    ARRAY_PUSH(&answers->questions, (struct question){shown, address, .module = module});
}

void answers_add_name(struct answers *answers, uint64_t shown, const char *name)
{
    struct question question = {.shown = shown};
    const char *kept = intern_string(&answers->given_names, name);
    bool added;
    /* It is printed as it is given, so it is no mangled name's label. */
    uint32_t id = intern(&answers->functions.ids, &kept, sizeof kept, &added);
    if (added)
        ARRAY_PUSH(&answers->functions.labels, add_label(answers, kept));
    question.first_frame = (uint32_t)answers->frames.count;
    question.frame_count = 1;
    ARRAY_PUSH(&answers->frames,
               (struct answer_frame){
                   id, .file = find_label(answers, &answers->files, NULL, add_file_label)});
    ARRAY_PUSH(&answers->questions, question);
}

static void look_up(struct answers *answers, struct question *question)
{
    struct resolution resolution;
    module_resolve(question->module, question->address, &resolution);
    struct source_frame innermost = resolution.frames[0];
    uint64_t offset;
    if (!innermost.file)
        innermost.file = resolution.symbol_file;
    if (!innermost.linkage_name && !innermost.file)
        innermost.linkage_name = module_data_symbol(question->module, question->address, &offset);
    if (!innermost.linkage_name && !innermost.file && !innermost.inlined)
        return;
    add_frame(answers, question, &innermost, innermost.discriminator);
    /* addr2line repeats the innermost frame's discriminator. */
    for (size_t i = 1; answers->style.inlines && i < resolution.frame_count; i++)
        add_frame(answers, question, &resolution.frames[i], innermost.discriminator);
}

static void warn_once(struct answers *answers, const struct resolved_module *module)
{
    const char *problem = module_problem(module);
    bool added = false;
    if (problem && problem != answers->last_problem)
        intern(&answers->warned, &problem, sizeof problem, &added);
    if (added)
        message_warning("%s", problem);
    answers->last_problem = problem;
}

static void look_up_all(struct answers *answers)
{
    struct turn {
        uint64_t address;
        struct question *question;
    };
    CLEANUP_ARRAY ARRAY(struct turn) turns = {0};
    ARRAY_RESERVE(&turns, answers->questions.count);
    ARRAY_FOR_EACH(question, &answers->questions)
        if (question->module)
            ARRAY_PUSH(&turns, (struct turn){question->shown, question});
    ARRAY_SORT_BY_ADDRESS(&turns, address, NULL);
    for (size_t i = 0; i < turns.count; i++) {
        if (i + TEXT_AHEAD < turns.count)
            __builtin_prefetch(turns.items[i + TEXT_AHEAD].question);
        look_up(answers, turns.items[i].question);
        warn_once(answers, turns.items[i].question->module);
    }
}

static void print_address(struct answers *answers, uint64_t address)
{
    char digits[2 + 16 + 2] = "0x";
    size_t length = 2;
    for (unsigned shift = 8 * answers->word_size; shift; shift -= 4)
        digits[length++] = "0123456789abcdef"[address >> (shift - 4) & 0xf];
    digits[length++] = answers->style.pretty ? ':' : '\n';
    digits[length] = ' ';
    buffer_append(&answers->text, digits, length + answers->style.pretty);
}

static void print_label(struct answers *answers, struct label label)
{
    if (label.length)
        buffer_append(&answers->text, answers->labels.data + label.start, label.length);
}

static void print_frame(struct answers *answers, const struct answer_frame *frame)
{
    struct buffer *text = &answers->text;
    if (answers->style.functions) {
        print_label(answers, answers->functions.labels.items[frame->function]);
        if (answers->style.pretty)
            buffer_append_string(text, " at ");
        else
            buffer_append_char(text, '\n');
    }
    print_label(answers, answers->files.labels.items[frame->file]);
    buffer_append_char(text, ':');
    if (frame->line)
        buffer_append_decimal(text, frame->line);
    else
        buffer_append_char(text, '?');
    if (frame->line && frame->discriminator) {
        buffer_append_string(text, " (discriminator ");
        buffer_append_decimal(text, frame->discriminator);
        buffer_append_char(text, ')');
    }
    buffer_append_char(text, '\n');
}

static void print_answer(struct answers *answers, const struct question *question)
{
    if (answers->style.addresses)
        print_address(answers, question->shown);
    if (!question->frame_count && answers->style.functions)
        buffer_append_string(&answers->text, answers->style.pretty ? "?? " : "??\n");
    if (!question->frame_count)
        buffer_append_string(&answers->text, "??:0\n");
    for (uint32_t i = 0; i < question->frame_count; i++) {
        if (i && answers->style.pretty)
            buffer_append_string(&answers->text, " (inlined by) ");
        print_frame(answers, &answers->frames.items[question->first_frame + i]);
    }
}

/* NULL past the last question, and for one with no frames. */
static const struct answer_frame *first_frame_of(const struct answers *answers, size_t index)
{
    return index < answers->questions.count && answers->questions.items[index].frame_count
               ? &answers->frames.items[answers->questions.items[index].first_frame]
               : NULL;
}

/* gcc takes a function that only prefetches for one with no effect, and drops its calls. */
__attribute__((always_inline)) static inline void fetch_ahead(const struct answers *answers,
                                                              size_t index)
{
    const struct label *functions = answers->functions.labels.items;
    const struct answer_frame *frame;
    __builtin_prefetch(first_frame_of(answers, index + FRAMES_AHEAD));
    if ((frame = first_frame_of(answers, index + LABELS_AHEAD)))
        __builtin_prefetch(&functions[frame->function]);
    if ((frame = first_frame_of(answers, index + TEXT_AHEAD)))
        __builtin_prefetch(answers->labels.data + functions[frame->function].start);
}

struct error *answers_flush(struct answers *answers)
{
    struct buffer *text = &answers->text;
    look_up_all(answers);
    size_t count = answers->questions.count;
    for (size_t i = 0; i < count; i++) {
        fetch_ahead(answers, i);
        print_answer(answers, &answers->questions.items[i]);
        if (text->length < WRITE_SIZE && i + 1 < count)
            continue;
        if (!file_write_all(STDOUT_FILENO, text->data, text->length))
            return error_from_errno(errno, "stdout");
        text->length = 0;
    }
    answers->questions.count = answers->frames.count = 0;
    return NULL;
}
