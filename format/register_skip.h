/* Registers are most of a sample's bytes, and most reports need only to know that they are sound.
 */
#pragma once

/* From a semicolon, moves past some or all of the well-formed ";r_NAME=HEX" that follow, to where a
 * value ends. Reads nothing from `end` on. */
const char *register_text_skip(const char *at, const char *end);
