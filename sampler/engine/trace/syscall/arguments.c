/* Numbers, descriptors, strings and data buffers. */
#include "sampler/engine/trace/syscall/arguments.h"

#include "base/text.h"
#include "format/syscalls.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

enum { WORD_READ_LIMIT = 8, STRING_CHUNK = 256 };

static size_t read_some(const struct argument *argument, uint64_t address, void *out, size_t size)
{
    if (argument->copies)
        return copies_read(argument->copies, address, out, size);
    return argument->process ? target_read_memory(argument->process, address, out, size) : 0;
}

bool argument_read(const struct argument *argument, uint64_t address, void *out, size_t size)
{
    return address && (argument->process || argument->copies) &&
           read_some(argument, address, out, size) == size;
}

bool argument_read_words(const struct argument *argument, uint64_t address, uint64_t *words,
                         size_t count)
{
    if (argument->word_size == sizeof *words)
        return argument_read(argument, address, words, count * sizeof *words);
    uint32_t narrow[WORD_READ_LIMIT];
    if (count > WORD_READ_LIMIT ||
        !argument_read(argument, address, narrow, count * sizeof *narrow))
        return false;
    for (size_t i = 0; i < count; i++)
        words[i] = narrow[i];
    return true;
}

static void append_pointer(uint64_t address, struct buffer *out)
{
    if (address)
        constant_format_hex(address, out);
    else
        buffer_append_string(out, "NULL");
}

void argument_format_pointer(const struct argument *argument)
{
    append_pointer(argument->value, argument->out);
}

bool argument_fetch(const struct argument *argument, void *out, size_t size)
{
    if (argument_read(argument, argument->value, out, size))
        return true;
    argument_format_pointer(argument);
    return false;
}

/* `special` holds the printable characters that need a backslash. */
static void append_escaped(const char *bytes, size_t size, const char *special, struct buffer *out)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        char next[5] = {0};
        uint32_t code_point = 0;
        size_t length = 0;
        if (byte >= 0x80) {
            memcpy(next, bytes + i, size - i < 4 ? size - i : 4);
            length = text_decode_utf8(next, &code_point);
        }
        if (length && code_point >= 0xa0) {
            buffer_append(out, next, length);
            i += length - 1;
        } else if (byte == '\n' || byte == '\r' || byte == '\t') {
            buffer_append_string(out, byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : "\\t");
        } else if (byte < ' ' || byte > '~') {
            bool digit_follows = i + 1 < size && bytes[i + 1] >= '0' && bytes[i + 1] <= '7';
            buffer_printf(out, "\\%0*o", digit_follows ? 3 : 1, byte);
        } else {
            if (strchr(special, byte))
                buffer_append_char(out, '\\');
            buffer_append_char(out, (char)byte);
        }
    }
}

void argument_append_quoted(const char *bytes, size_t size, struct buffer *out)
{
    buffer_append_char(out, '"');
    append_escaped(bytes, size, "\\\"", out);
    buffer_append_char(out, '"');
}

bool argument_read_string(const struct argument *argument, uint64_t address, struct buffer *out)
{
    out->length = 0;
    while (address && out->length < PATH_MAX) {
        char *chunk = buffer_reserve(out, STRING_CHUNK);
        size_t got = read_some(argument, address + out->length, chunk, STRING_CHUNK);
        size_t length = strnlen(chunk, got);
        out->length += length;
        if (length < STRING_CHUNK)
            return length < got;
    }
    return out->length > 0;
}

static void append_string(const struct argument *argument, uint64_t address)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!argument_read_string(argument, address, &text)) {
        append_pointer(address, argument->out);
        return;
    }
    argument_append_quoted(text.data, text.length, argument->out);
    if (text.length >= PATH_MAX)
        buffer_append_string(argument->out, "...");
}

static void format_path(const struct argument *argument)
{
    append_string(argument, argument->value);
}

static void format_path_out(const struct argument *argument)
{
    char path[PATH_MAX];
    size_t size = (size_t)argument->result;
    if (size > sizeof path)
        argument_format_pointer(argument);
    else if (argument_fetch(argument, path, size))
        argument_append_quoted(path, strnlen(path, size), argument->out);
}

static void format_strings(const struct argument *argument)
{
    uint64_t string;
    if (!argument_read_words(argument, argument->value, &string, 1)) {
        argument_format_pointer(argument);
        return;
    }
    buffer_append_char(argument->out, '[');
    for (uint64_t i = 1; string; i++) {
        append_string(argument, string);
        if (i == EXEC_ARGUMENT_LIMIT ||
            !argument_read_words(argument, argument->value + i * argument->word_size, &string, 1)) {
            buffer_append_string(argument->out, ", ...");
            break;
        }
        if (string)
            buffer_append_string(argument->out, ", ");
    }
    buffer_append_char(argument->out, ']');
}

static void append_data(const struct argument *argument, uint64_t address, uint64_t size)
{
    size_t shown = size < argument->data_limit ? size : argument->data_limit;
    CLEANUP_FREE char *bytes = argument->data_limit ? mem_alloc(shown + 1) : NULL;
    if (!bytes || !argument_read(argument, address, bytes, shown)) {
        append_pointer(address, argument->out);
        return;
    }
    argument_append_quoted(bytes, shown, argument->out);
    if (shown < size)
        buffer_append_string(argument->out, "...");
}

static void format_data(const struct argument *argument)
{
    append_data(argument, argument->value, argument->values[argument->index + 1]);
}

/* MSG_TRUNC can make the result larger than the buffer. */
static void format_data_out(const struct argument *argument)
{
    uint64_t room = argument->values[argument->index + 1], filled = (uint64_t)argument->result;
    append_data(argument, argument->value, filled < room ? filled : room);
}

void argument_append_vectors(const struct argument *argument, uint64_t address, uint64_t count,
                             uint64_t filled)
{
    struct buffer *out = argument->out;
    if (!address) {
        append_pointer(address, out);
        return;
    }
    buffer_append_char(out, '[');
    for (uint64_t i = 0; i < count; i++) {
        uint64_t vector[2];
        buffer_append_string(out, i ? ", " : "");
        if (i == ARGUMENT_ELEMENT_LIMIT ||
            !argument_read_words(argument, address + i * 2 * argument->word_size, vector, 2)) {
            buffer_append_string(out, "...");
            break;
        }
        uint64_t size = vector[1] < filled ? vector[1] : filled;
        filled -= size;
        buffer_append_string(out, "{iov_base=");
        append_data(argument, vector[0], size);
        buffer_printf(out, ", iov_len=%" PRIu64 "}", vector[1]);
    }
    buffer_append_char(out, ']');
}

static void format_vectors(const struct argument *argument)
{
    argument_append_vectors(argument, argument->value,
                            (uint32_t)argument->values[argument->index + 1],
                            (uint64_t)argument->result);
}

void argument_append_descriptor(const struct argument *argument, int fd)
{
    buffer_append_decimal(argument->out, fd);
    if (fd < 0)
        return;
    char copied[COPIED_PATH_SIZE];
    const char *path = argument->copies
                           ? copies_path(argument->copies, PIECE_DESCRIPTOR, (uint64_t)fd, copied)
                           : descriptor_cache_path(argument->descriptors, argument->tid, fd);
    if (path) {
        buffer_append_char(argument->out, '<');
        append_escaped(path, strlen(path), "\\<>", argument->out);
        buffer_append_char(argument->out, '>');
    }
}

static void format_descriptor(const struct argument *argument)
{
    argument_append_descriptor(argument, (int)argument->value);
}

static void format_directory(const struct argument *argument)
{
    if ((int)argument->value == AT_FDCWD)
        buffer_append_string(argument->out, "AT_FDCWD");
    else
        format_descriptor(argument);
}

static void format_hex(const struct argument *argument)
{
    constant_format_hex(argument->value, argument->out);
}

static void format_int(const struct argument *argument)
{
    buffer_append_decimal(argument->out, (int32_t)argument->value);
}

static void format_unsigned(const struct argument *argument)
{
    buffer_append_decimal(argument->out, (uint32_t)argument->value);
}

static void format_long(const struct argument *argument)
{
    buffer_append_decimal(argument->out, argument->word_size == 4 ? (int32_t)argument->value
                                                                  : (int64_t)argument->value);
}

static void format_size(const struct argument *argument)
{
    if (argument->value <= INT64_MAX)
        buffer_append_decimal(argument->out, (int64_t)argument->value);
    else
        buffer_printf(argument->out, "%" PRIu64, argument->value);
}

static void format_split_offset(const struct argument *argument)
{
    buffer_append_decimal(argument->out,
                          (int64_t)(argument->value | argument->values[argument->index + 1] << 32));
}

static void format_mode(const struct argument *argument)
{
    buffer_printf(argument->out, "%#03o", (unsigned)argument->value);
}

static void format_creation_mode(const struct argument *argument)
{
    uint64_t flags = argument->values[argument->index - 1];
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
        format_mode(argument);
}

void argument_append_signal(int number, struct buffer *out)
{
    const char *name = signal_name(number);
    if (name)
        buffer_append_string(out, name);
    else
        buffer_append_decimal(out, number);
}

static void format_signal(const struct argument *argument)
{
    argument_append_signal((int)argument->value, argument->out);
}

static const struct argument_type basic_argument_types[] = {
    {"hex", format_hex, .form = COPY_NOTHING},
    {"int", format_int, .form = COPY_NOTHING},
    {"unsigned", format_unsigned, .form = COPY_NOTHING},
    {"long", format_long, .form = COPY_NOTHING},
    {"size", format_size, .form = COPY_NOTHING},
    {"split_offset", format_split_offset, .form = COPY_NOTHING},
    {"pointer", argument_format_pointer, .form = COPY_NOTHING},
    {"mode", format_mode, .form = COPY_NOTHING},
    {"creation_mode", format_creation_mode, .form = COPY_NOTHING},
    {"signal", format_signal, .form = COPY_NOTHING},
    {"fd", format_descriptor, .form = COPY_DESCRIPTOR},
    {"directory", format_directory, .form = COPY_DESCRIPTOR},
    {"path", format_path, .form = COPY_STRING},
    {"path_out", format_path_out, .is_output = true, .form = COPY_RETURNED_STRING},
    {"strings", format_strings, .form = COPY_STRINGS},
    {"data", format_data, .form = COPY_DATA},
    {"data_out", format_data_out, .is_output = true, .form = COPY_DATA},
    {"vectors", format_vectors, .form = COPY_VECTORS},
    {"vectors_out", format_vectors, .is_output = true, .form = COPY_VECTORS},
    {0},
};

const struct argument_type *argument_type_find(const char *name)
{
    const struct argument_type *lists[] = {basic_argument_types, structure_argument_types,
                                           socket_argument_types, NULL};
    for (const struct argument_type **list = lists; *list; list++)
        for (const struct argument_type *type = *list; type->name; type++)
            if (strcmp(type->name, name) == 0)
                return type;
    return NULL;
}
