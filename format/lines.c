#include "format/lines.h"

#include "base/text.h"
#include "format/byte_stream.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>

enum { READ_SIZE = 128 << 10, PROMPT_LENGTH_LIMIT = 200, NUL_SUBSTITUTE = 0x1a };

static const char byte_order_mark[] = "\xef\xbb\xbf";

struct lines {
    char *name;
    struct byte_stream *stream;
    bool started, ended, tolerates_nul;
    iconv_t utf16; /* NULL for other text */
    struct buffer undecoded;
    struct buffer text; /* always followed by a NUL */
    size_t start;       /* of what has not been handed over */
    char ending;
    uint64_t number;
};

static struct lines *create(const char *name, struct byte_stream *stream)
{
    struct lines *lines = mem_alloc(sizeof *lines);
    *lines = (struct lines){.name = mem_strdup(name), .stream = stream, .ending = '\n'};
    buffer_string(&lines->text);
    return lines;
}

struct error *lines_open(const char *path, struct lines **lines)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "stdin" : path;
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_from_errno(errno, "%s: cannot open", name);
    *lines = create(name, byte_stream_from_fd(fd));
    return NULL;
}

struct lines *lines_from_memory(const char *name, const void *bytes, size_t size)
{
    return create(name, byte_stream_from_memory(bytes, size));
}

void lines_destroy(struct lines *lines)
{
    byte_stream_destroy(lines->stream);
    if (lines->utf16)
        iconv_close(lines->utf16);
    buffer_deinit(&lines->undecoded);
    buffer_deinit(&lines->text);
    free(lines->name);
    free(lines);
}

static void drop_front(struct buffer *buffer, size_t size)
{
    buffer->length -= size;
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->length);
}

static struct error *read_into(struct lines *lines, struct buffer *out)
{
    size_t size;
    struct error *error =
        byte_stream_read(lines->stream, buffer_reserve(out, READ_SIZE), READ_SIZE, &size);
    if (error && lines->number)
        return error_context(error, "%s: after line %" PRIu64, lines->name, lines->number);
    if (error)
        return error_context(error, "%s", lines->name);
    out->length += size;
    lines->ended = size == 0;
    return NULL;
}

/* UTF-16, as a Windows redirect writes it, shows in a byte order mark or in the zeros of the first
 * two characters. */
static const char *detect_utf16(const char *bytes, size_t size)
{
    if (size < 2)
        return NULL;
    if (memcmp(bytes, "\xff\xfe", 2) == 0 ||
        (size >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return "UTF-16LE";
    if (memcmp(bytes, "\xfe\xff", 2) == 0 ||
        (size >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
        return "UTF-16BE";
    return NULL;
}

/* Leaves an incomplete character for the next call, and replaces an unpaired surrogate. */
static void decode(struct lines *lines)
{
    char *in = lines->undecoded.data;
    size_t left = lines->undecoded.length;
    for (;; in += 2, left -= 2) {
        size_t room = 2 * left;
        char *out = buffer_reserve(&lines->text, room);
        size_t result = iconv(lines->utf16, &in, &left, &out, &room);
        lines->text.length = (size_t)(out - lines->text.data);
        if (result != (size_t)-1 || errno != EILSEQ)
            break;
        buffer_append_string(&lines->text, "\xef\xbf\xbd");
    }
    drop_front(&lines->undecoded, lines->undecoded.length - left);
}

/* The first bytes decide the encoding and the line ending. */
static struct error *read_start(struct lines *lines)
{
    struct buffer *text = &lines->text;
    while (!lines->ended && text->length < 4 && !memchr(text->data, '\n', text->length))
        TRY(read_into(lines, text));
    lines->started = true;
    const char *encoding = detect_utf16(text->data, text->length);
    if (encoding) {
        iconv_t converter = iconv_open("UTF-8", encoding);
        if ((intptr_t)converter == -1)
            return error_from_errno(errno, "%s: the C library cannot convert from %s", lines->name,
                                    encoding);
        lines->utf16 = converter;
        lines->undecoded = *text;
        *text = (struct buffer){0};
        decode(lines);
    }
    if (text_starts_with(buffer_string(text), byte_order_mark))
        lines->start = strlen(byte_order_mark);
    const char *carriage_return = strchr(text->data, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r")] &&
        !strchr(text->data, '\n'))
        lines->ending = '\r';
    return NULL;
}

static struct error *read_more(struct lines *lines)
{
    drop_front(&lines->text, lines->start);
    lines->start = 0;
    struct error *error = !lines->started ? read_start(lines)
                          : lines->utf16  ? read_into(lines, &lines->undecoded)
                                          : read_into(lines, &lines->text);
    if (lines->utf16)
        decode(lines);
    buffer_string(&lines->text);
    return error;
}

static struct error *refuse_long_line(struct lines *lines)
{
    lines->number++;
    return lines_error(lines, "the line is longer than the limit of %d MiB",
                       LINE_LENGTH_LIMIT >> 20);
}

/* A machine that crashes can leave a file with zeros for its last blocks. Any other NUL is binary
 * data. */
static struct error *drop_trailing_zeros(struct lines *lines, size_t line_length)
{
    for (;;) {
        size_t zeros_start = lines->start + line_length;
        bool only_zeros = lines->number > 0;
        for (size_t i = zeros_start; only_zeros && i < lines->text.length; i++)
            only_zeros = !lines->text.data[i];
        if (!only_zeros) {
            lines->number++;
            return lines_error(lines, "a NUL byte: this is not text, or it is damaged");
        }
        lines->text.length = zeros_start;
        if (lines->ended)
            return NULL;
        TRY(read_more(lines));
    }
}

/* Reads until the next line is whole or the input ends. */
static struct error *find_line(struct lines *lines, size_t *length)
{
    for (*length = 0;;) {
        char *text = lines->text.data + lines->start;
        *length = (size_t)(strchrnul(text + *length, lines->ending) - text);
        if (*length > LINE_LENGTH_LIMIT)
            return refuse_long_line(lines);
        if (text[*length])
            return NULL;
        bool is_at_nul = lines->start + *length < lines->text.length;
        if (is_at_nul && !lines->tolerates_nul)
            return drop_trailing_zeros(lines, *length);
        if (is_at_nul)
            text[*length] = NUL_SUBSTITUTE;
        else if (lines->ended)
            return NULL;
        else
            TRY(read_more(lines));
    }
}

struct error *lines_next(struct lines *lines, struct line *line)
{
    size_t length;
    *line = (struct line){0};
    TRY(find_line(lines, &length));
    char *text = lines->text.data + lines->start;
    if (!*text)
        return NULL;
    bool has_ending = text[length] != '\0';
    bool cut = !has_ending && text[length - 1] != '\r';
    lines->start += length + has_ending;
    lines->number++;
    while (length && text[length - 1] == '\r')
        length--;
    text[length] = '\0';
    /* Files that were joined keep their marks. */
    while (*text == *byte_order_mark && text_starts_with(text, byte_order_mark)) {
        text += strlen(byte_order_mark);
        length -= strlen(byte_order_mark);
    }
    *line = (struct line){text, length, cut};
    return NULL;
}

void lines_tolerate_nul(struct lines *lines)
{
    lines->tolerates_nul = true;
}

struct error *lines_peek(struct lines *lines, size_t wanted, const char **text, size_t *size)
{
    while (!lines->ended && lines->text.length - lines->start < wanted)
        TRY(read_more(lines));
    *text = lines->text.data + lines->start;
    *size = lines->text.length - lines->start;
    return NULL;
}

const char *lines_name(const struct lines *lines)
{
    return lines->name;
}

uint64_t lines_number(const struct lines *lines)
{
    return lines->number;
}

struct error *lines_error(const struct lines *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *cause = mem_vformat(format, arguments);
    va_end(arguments);
    return error_create("%s:%" PRIu64 ": %s", lines->name, lines->number, cause);
}

bool lines_stream_was_cut(const struct lines *lines)
{
    return byte_stream_was_cut(lines->stream);
}

bool line_is_shell_prompt(const char *text)
{
    /* A quote, or a call's opening parenthesis, comes before any such sign in a line of data. */
    for (size_t i = 0; i < PROMPT_LENGTH_LIMIT && !strchr("\r\n\t\"=", text[i]); i++) {
        bool ends_word = strchr(" \r\n", text[i + 1]) != NULL;
        bool windows_path = text[i] == '>' && memmem(text, i, ":\\", 2);
        if ((strchr("$#%", text[i]) && ends_word) || windows_path)
            return true;
        if (text[i] == '>' && ends_word && !memchr(text, '<', i))
            return true;
        if (text_starts_with(text + i, "❯ ") || text_starts_with(text + i, "➜ "))
            return true;
        if (text[i] == '(' && i && text[i - 1] != ' ' && text[i - 1] != ':')
            return false;
    }
    return false;
}
