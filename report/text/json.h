/* Streams JSON, with the commas put in. Start with: struct json json = {.out = file}; */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdio.h>

struct json {
    FILE *out;
    bool script_safe; /* also escapes <, > and &, for JSON inside HTML or SVG */
    bool compact;     /* no space after a comma or a colon */
    bool needs_comma, wants_newline;
    unsigned depth;
};

/* In each of these, key is NULL inside an array and at the top. Closing the outermost value ends
 * the line. */
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);
/* Any bytes: broken UTF-8 becomes the text \xNN, and controls are escaped. NULL gives null. */
void json_string(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_number(struct json *json, const char *key, double value);
/* Nanoseconds, exactly, in a unit that is a power of ten: NS_PER_US, NS_PER_SECOND. */
void json_time(struct json *json, const char *key, int64_t nanoseconds, int64_t unit);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
/* Starts the next value on a new line. */
void json_newline(struct json *json);
