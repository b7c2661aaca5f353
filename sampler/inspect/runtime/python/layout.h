/* Where one version of CPython keeps things, on a 64-bit machine. Most numbers are offsets in
 * bytes, and 0 where a version has no such field. scripts/python-layout.c says what each is in C.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Those that 3.13 and later also publish, in their _Py_DebugOffsets. */
#define PUBLISHED_OFFSETS(X) \
    X(runtime_interpreters)  \
    X(interpreter_next)      \
    X(interpreter_threads)   \
    X(interpreter_modules)   \
    X(interpreter_gil)       \
    X(thread_frame)          \
    X(thread_ident)          \
    X(thread_native_id)      \
    X(frame_position)        \
    X(frame_slots)           \
    X(frame_owner)           \
    X(code_lines)            \
    X(code_instructions)
#define DECLARE_OFFSET(name) uint16_t name;

struct python_layout {
    uint16_t minor, free_threaded;
    PUBLISHED_OFFSETS(DECLARE_OFFSET)
    struct {
        PUBLISHED_OFFSETS(DECLARE_OFFSET)
    } published; /* where each is published */

    uint16_t runtime_gil, gil_holder, gil_locked, gil_switches, gil_size;
    uint16_t thread_next, thread_interpreter, thread_context_version, thread_tasks, cframe_frame;
    uint16_t frame_previous, frame_code, frame_globals, frame_values, frame_top, frame_is_entry;
    uint16_t frame_block_count, frame_block_levels, block_size;
    uint16_t owned_by_generator, owned_by_c_stack;
    uint16_t generator_frame, generator_state, state_executing;
    uint16_t code_file, code_name, code_first_line, code_flags, code_names, code_exceptions;
    uint16_t code_local_names, code_cell_names, code_free_names, code_first_traceable, code_copies;

    uint16_t object_header, object_type, managed_dict_before;
    uint16_t type_name, type_flags, type_basic_size, type_dict_offset, type_members, type_base;
    uint16_t type_cached_keys;
    uint16_t text_state, text_kind_bit, text_ascii_data, text_compact_data;
    uint16_t bytes_data, tuple_items, list_items, set_mask, set_table;
    uint16_t builtin_definition, builtin_self, descriptor_name, function_code;
    uint16_t dict_keys, dict_values, keys_size, keys_kind, keys_count, keys_indices, values_items;
};

enum { PYTHON_WORD = 8, PYTHON_PUBLISHED_SIZE = 1024 };

/* NULL for a version that is not known. */
const struct python_layout *python_layout_find(unsigned minor, bool free_threaded);
/* The same with the offsets that an interpreter publishes at the start of its _PyRuntime. NULL if
 * they make no sense. The result lasts as long as psample. */
const struct python_layout *python_layout_published(unsigned minor,
                                                    const uint8_t table[PYTHON_PUBLISHED_SIZE]);
