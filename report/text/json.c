#include "report/text/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

static bool needs_escape(const struct json *json, uint32_t code)
{
    if (code < 0x20 || code == '"' || code == '\\')
        return true;
    if (code < 0x7f)
        return json->script_safe && (code == '<' || code == '>' || code == '&');
    /* JSON is read on terminals too: C1 controls, line separators, bidirectional overrides. */
    return code <= 0x9f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static void write_escape(FILE *out, uint32_t code)
{
    if (code == '"' || code == '\\')
        fprintf(out, "\\%c", (int)code);
    else if (code == '\n')
        fputs("\\n", out);
    else
        fprintf(out, "\\u%04x", code);
}

static void write_string(const struct json *json, const char *text)
{
    FILE *out = json->out;
    fputc('"', out);
    const char *unwritten = text;
    while (*text) {
        uint32_t code = (uint8_t)*text;
        size_t length = code < 0x80 ? 1 : text_decode_utf8(text, &code);
        if (length && !needs_escape(json, code)) {
            text += length;
            continue;
        }
        fwrite(unwritten, 1, (size_t)(text - unwritten), out);
        if (length)
            write_escape(out, code);
        else
            fprintf(out, "\\\\x%02x", (uint8_t)*text);
        text += length ? length : 1;
        unwritten = text;
    }
    fwrite(unwritten, 1, (size_t)(text - unwritten), out);
    fputc('"', out);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputc(',', json->out);
    if (json->wants_newline)
        fputc('\n', json->out);
    else if (json->needs_comma && !json->compact)
        fputc(' ', json->out);
    if (key) {
        write_string(json, key);
        fputs(json->compact ? ":" : ": ", json->out);
    }
    json->needs_comma = true;
    json->wants_newline = false;
}

static void open_container(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->needs_comma = false;
    json->depth++;
}

static void close_container(struct json *json, char bracket)
{
    fputc(bracket, json->out);
    json->wants_newline = false;
    json->needs_comma = --json->depth > 0;
    if (!json->depth)
        fputc('\n', json->out);
}

void json_begin_object(struct json *json, const char *key)
{
    open_container(json, key, '{');
}

void json_end_object(struct json *json)
{
    close_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    open_container(json, key, '[');
}

void json_end_array(struct json *json)
{
    close_container(json, ']');
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        write_string(json, text);
    else
        fputs("null", json->out);
}

/* Much faster than printf, and traces are mostly numbers. */
static void write_fixed(FILE *out, bool negative, uint64_t magnitude, uint64_t unit)
{
    char digits[48], *end = digits + sizeof digits, *next = end;
    for (; unit > 1; unit /= 10, magnitude /= 10) {
        if (next < end || magnitude % 10)
            *--next = (char)('0' + magnitude % 10);
    }
    if (next < end)
        *--next = '.';
    do {
        *--next = (char)('0' + magnitude % 10);
    } while (magnitude /= 10);
    if (negative)
        *--next = '-';
    fwrite(next, 1, (size_t)(end - next), out);
}

void json_time(struct json *json, const char *key, int64_t nanoseconds, int64_t unit)
{
    begin_value(json, key);
    write_fixed(json->out, nanoseconds < 0,
                nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds, (uint64_t)unit);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    json_time(json, key, value, 1);
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    write_fixed(json->out, false, value, 1);
}

void json_number(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.15g", value);
    else
        fputs("null", json->out);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_null(struct json *json, const char *key)
{
    json_string(json, key, NULL);
}

void json_newline(struct json *json)
{
    json->wants_newline = true;
}
