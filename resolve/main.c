/* psample-resolve: addr2line, and the same for a running process. */
#include "base/file.h"
#include "base/message.h"
#include "base/number.h"
#include "base/text.h"
#include "resolve/command/live_process.h"
#include "resolve/command/settings.h"
#include "resolve/image/store.h"

#include <inttypes.h>
#include <poll.h>

enum { CHUNK_SIZE = 64 << 10, LINE_LENGTH_LIMIT = 1 << 20, BATCH_SIZE = 1 << 17 };

struct resolve_run {
    const struct resolve_settings *settings;
    struct resolver *resolver;
    struct resolved_module *module; /* with -e */
    struct live_process *process;   /* with --pid */
    uint64_t section_start, section_size;
    struct answers answers;
};

static void session_deinit(struct resolve_run *session)
{
    answers_deinit(&session->answers);
    live_process_cleanup(&session->process);
    resolver_destroy(session->resolver);
}

static struct error *open_file(struct resolve_run *session)
{
    const struct resolve_settings *settings = session->settings;
    const char *path = settings->file ? settings->file : "a.out";
    DESTROY(image) struct image *probe = NULL;
    TRY(image_from_path(path, &probe));
    session->module = resolver_module(
        session->resolver, &(struct module_identity){.path = path,
                                                     .location = path,
                                                     .build_id = image_info(probe)->build_id});
    session->answers.word_size = image_info(probe)->word_size;
    if (!settings->section)
        return NULL;
    GElf_Shdr section;
    if (!image_section(probe, settings->section, &section))
        return error_create("%s: cannot find section %s", path, settings->section);
    session->section_start = section.sh_addr;
    session->section_size = section.sh_flags & SHF_ALLOC ? section.sh_size : 0;
    return NULL;
}

/* Programs that drive addr2line send a line that is no address to mark the end of an answer, so
 * such a line is no error: it reads as 0. */
static uint64_t parse_address(const struct resolve_run *session, const char *text)
{
    const char *end = text;
    uint64_t address = 0;
    if (scan_hex(&end, &address) && !*end)
        return address;
    if (text_starts_with(text, "\xef\xbb\xbf"))
        text += 3;
    text += strspn(text, " \t");
    size_t length = strcspn(text, "+ \t\r");
    const char *plus = text + length + strspn(text + length, " \t");
    end = text;
    bool is_number =
        scan_hex(&end, &address) && ((end == text + length && *plus != '+') || text[0] <= '9');
    if (is_number || !length || !session->module)
        return is_number ? address : 0;
    CLEANUP_FREE char *name = mem_strndup(text, length);
    if (!module_symbol_address(session->module, name, &address))
        return 0;
    return address - session->section_start + (*plus == '+' ? strtoull(plus + 1, NULL, 0) : 0);
}

static void ask(struct resolve_run *session, const char *text)
{
    uint64_t given = parse_address(session, text), bias = 0;
    if (session->answers.word_size == 4)
        given = (uint32_t)given;
    bool is_return = session->settings->call_site && given;
    struct resolved_module *module = session->module;
    if (session->process)
        module = live_process_find(session->process, given - is_return, &bias);
    if (session->settings->section) {
        bias = -session->section_start;
        module = given - is_return < session->section_size ? module : NULL;
    }
    uint64_t address = given - bias;
    if (module && is_return && module_call_site(module, address, &address) == CALL_SITE_NOT_A_CALL)
        message_warning("no call precedes 0x%" PRIx64 ", so the byte before it is used", given);
    const char *jit_name = session->process && !(module && module_image(module))
                               ? live_process_jit_name(session->process, given - is_return)
                               : NULL;
    if (jit_name)
        answers_add_name(&session->answers, address + bias, jit_name);
    else
        answers_ask(&session->answers, address + bias, module, address);
}

/* Asks about each whole line, and keeps the rest. */
static struct error *ask_lines(struct resolve_run *session, struct buffer *input,
                               size_t *line_count)
{
    char *line = input->data, *limit = input->data + input->length;
    for (char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
        ++*line_count;
        if (memchr(line, '\0', (size_t)(end - line)))
            return error_create(
                "stdin:%zu: a NUL byte: this is binary or UTF-16, not a list of addresses",
                *line_count);
        *end = '\0';
        ask(session, line);
    }
    input->length = (size_t)(limit - line);
    memmove(input->data, line, input->length);
    if (input->length > LINE_LENGTH_LIMIT)
        return error_create("stdin:%zu: the line is longer than %d bytes", *line_count + 1,
                            LINE_LENGTH_LIMIT);
    return NULL;
}

static bool has_input(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

/* Everything is flushed before each wait for input, which suits a coprocess and a batch alike. */
static struct error *answer_input(struct resolve_run *session)
{
    CLEANUP(buffer_deinit) struct buffer input = {0};
    size_t line_count = 0;
    for (;;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer_reserve(&input, CHUNK_SIZE), CHUNK_SIZE));
        if (count < 0) {
            DESTROY(error) struct error *error = error_from_errno(errno, "stdin");
            TRY(answers_flush(&session->answers));
            return TAKE(error);
        }
        input.length += (size_t)count;
        if (!count && input.length)
            buffer_append_char(&input, '\n');
        if (session->process)
            live_process_refresh(session->process);
        DESTROY(error) struct error *error = ask_lines(session, &input, &line_count);
        if (error || !count || session->answers.questions.count >= BATCH_SIZE || !has_input())
            TRY(answers_flush(&session->answers));
        if (error || !count)
            return TAKE(error);
    }
}

static struct error *find_binaries(struct resolve_run *session)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < session->settings->address_count; i++) {
        const char *id = session->settings->addresses[i];
        if (!build_id_is_valid(id))
            return error_usage("'%s' is not a build-id in lower-case hexadecimal", id);
        CLEANUP_FREE char *name = mem_format("[%s]", id);
        const char *path =
            module_status(resolver_module(session->resolver,
                                          &(struct module_identity){.path = name, .build_id = id}))
                ->binary_path;
        buffer_printf(&text, "%s\n", path ? path : "");
    }
    return file_write_all(STDOUT_FILENO, text.data, text.length)
               ? NULL
               : error_from_errno(errno, "stdout");
}

static struct error *run(int argc, char **argv)
{
    CLEANUP(resolve_settings_deinit) struct resolve_settings settings = {0};
    TRY(resolve_settings_parse(&settings, argc, argv));
    CLEANUP(session_deinit)
    struct resolve_run session = {.settings = &settings,
                                  .resolver = resolver_create(&settings.search),
                                  .answers.style = settings.style};
    if (settings.finds_binaries)
        return find_binaries(&session);
    if (settings.pid) {
        TRY(live_process_create(session.resolver, settings.pid, &session.process));
        session.answers.word_size = live_process_word_size(session.process);
    } else {
        TRY(open_file(&session));
    }
    if (!settings.address_count)
        return answer_input(&session);
    for (size_t i = 0; i < settings.address_count; i++)
        ask(&session, settings.addresses[i]);
    return answers_flush(&session.answers);
}

int main(int argc, char **argv)
{
    return error_report(run(argc, argv));
}
