/* Prints one row of sampler/inspect/runtime/python/layouts.inc, from the headers of one CPython. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define V PY_MINOR_VERSION
#include <internal/pycore_pystate.h>
#if V >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if V >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_moduleobject.h>
#endif
#if V >= 13
#include <internal/pycore_object.h>
#endif
#if V >= 14
#include <internal/pycore_genobject.h>
#include <internal/pycore_interpframe.h>
#endif

#define VALUE(name, value) printf("    ." #name " = %ld,\n", (long)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define PUBLISHED(name, member) FIELD(published.name, _Py_DebugOffsets, member)

static void print_interpreter(void)
{
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
#if V <= 10
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if V <= 11
    FIELD(interpreter_modules, PyInterpreterState, modules);
    FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#else
    FIELD(interpreter_modules, PyInterpreterState, imports.modules);
    FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
    FIELD(gil_locked, struct _gil_runtime_state, locked);
    FIELD(gil_switches, struct _gil_runtime_state, switch_number);
    VALUE(gil_size, sizeof(struct _gil_runtime_state));
#if V >= 13
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(interpreter_next, interpreter_state.next);
    PUBLISHED(interpreter_threads, interpreter_state.threads_head);
    PUBLISHED(interpreter_modules, interpreter_state.imports_modules);
    PUBLISHED(interpreter_gil, interpreter_state.ceval_gil);
    PUBLISHED(thread_frame, thread_state.current_frame);
    PUBLISHED(thread_ident, thread_state.thread_id);
    PUBLISHED(thread_native_id, thread_state.native_thread_id);
    PUBLISHED(frame_position, interpreter_frame.instr_ptr);
    PUBLISHED(frame_slots, interpreter_frame.localsplus);
    PUBLISHED(frame_owner, interpreter_frame.owner);
    PUBLISHED(code_lines, code_object.linetable);
    PUBLISHED(code_instructions, code_object.co_code_adaptive);
#endif
}

static void print_thread(void)
{
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_ident, PyThreadState, thread_id);
    FIELD(thread_context_version, PyThreadState, context_ver);
#if V <= 10
    FIELD(thread_frame, PyThreadState, frame);
#elif V <= 12
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
#else
    FIELD(thread_frame, PyThreadState, current_frame);
#endif
#if V >= 11
    FIELD(thread_native_id, PyThreadState, native_thread_id);
#endif
#if V >= 14
    FIELD(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#endif
}

static void print_frame(void)
{
#if V <= 10
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_position, PyFrameObject, f_lasti);
    FIELD(frame_globals, PyFrameObject, f_globals);
    FIELD(frame_slots, PyFrameObject, f_localsplus);
    FIELD(frame_values, PyFrameObject, f_valuestack);
    FIELD(frame_block_count, PyFrameObject, f_iblock);
    FIELD(frame_block_levels, PyFrameObject, f_blockstack[0].b_level);
    VALUE(block_size, sizeof(PyTryBlock));
    FIELD(generator_frame, PyGenObject, gi_frame);
#else
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_globals, _PyInterpreterFrame, f_globals);
    FIELD(frame_slots, _PyInterpreterFrame, localsplus);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    VALUE(owned_by_generator, FRAME_OWNED_BY_GENERATOR);
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
    VALUE(state_executing, FRAME_EXECUTING);
#endif
#if V <= 9
    FIELD(frame_top, PyFrameObject, f_stacktop);
#elif V == 10
    FIELD(frame_top, PyFrameObject, f_stackdepth);
#elif V <= 13
    FIELD(frame_top, _PyInterpreterFrame, stacktop);
#else
    FIELD(frame_top, _PyInterpreterFrame, stackpointer);
#endif
#if V == 11 || V == 12
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_position, _PyInterpreterFrame, prev_instr);
#elif V >= 13
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_position, _PyInterpreterFrame, instr_ptr);
#endif
#if V == 11
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#elif V == 12 || V == 13
    VALUE(owned_by_c_stack, FRAME_OWNED_BY_CSTACK);
#elif V >= 14
    VALUE(owned_by_c_stack, FRAME_OWNED_BY_INTERPRETER);
#endif
}

static void print_code(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_name, PyCodeObject, co_name);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_flags, PyCodeObject, co_flags);
    FIELD(code_names, PyCodeObject, co_names);
#if V <= 9
    FIELD(code_lines, PyCodeObject, co_lnotab);
#else
    FIELD(code_lines, PyCodeObject, co_linetable);
#endif
#if V <= 10
    FIELD(code_local_names, PyCodeObject, co_varnames);
    FIELD(code_cell_names, PyCodeObject, co_cellvars);
    FIELD(code_free_names, PyCodeObject, co_freevars);
#else
    FIELD(code_local_names, PyCodeObject, co_localsplusnames);
    FIELD(code_exceptions, PyCodeObject, co_exceptiontable);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
#endif
#if V >= 14 && defined(Py_GIL_DISABLED)
    FIELD(code_copies, PyCodeObject, co_tlbc);
#endif
}

static int lowest_bit_of_kind(void)
{
    PyASCIIObject text = {.state.kind = 1};
    unsigned state;
    memcpy(&state, &text.state, sizeof state);
    return __builtin_ctz(state);
}

static void print_objects(void)
{
    VALUE(object_header, sizeof(PyObject));
    FIELD(object_type, PyObject, ob_type);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_basic_size, PyTypeObject, tp_basicsize);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_members, PyTypeObject, tp_members);
    FIELD(type_base, PyTypeObject, tp_base);
    FIELD(type_cached_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(text_state, PyASCIIObject, state);
    VALUE(text_kind_bit, lowest_bit_of_kind());
    VALUE(text_ascii_data, sizeof(PyASCIIObject));
    VALUE(text_compact_data, sizeof(PyCompactUnicodeObject));
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(list_items, PyListObject, ob_item);
    FIELD(set_mask, PySetObject, mask);
    FIELD(set_table, PySetObject, table);
    FIELD(builtin_definition, PyCFunctionObject, m_ml);
    FIELD(builtin_self, PyCFunctionObject, m_self);
    FIELD(descriptor_name, PyDescrObject, d_name);
    FIELD(function_code, PyFunctionObject, func_code);
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
#if V <= 10 /* Objects/dict-common.h is not installed */
    VALUE(keys_size, 8);
    VALUE(keys_count, 32);
    VALUE(keys_indices, 40);
#else
    FIELD(keys_size, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(keys_kind, PyDictKeysObject, dk_kind);
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indices, PyDictKeysObject, dk_indices);
    FIELD(values_items, PyDictValues, values);
#endif
#if V == 11 || V == 12
    VALUE(managed_dict_before, 3 * sizeof(PyObject *));
#elif V >= 13
    VALUE(managed_dict_before, -(MANAGED_DICT_OFFSET));
#endif
}

int main(void)
{
    printf("{\n    /* from " PY_VERSION " */\n");
    VALUE(minor, V);
#ifdef Py_GIL_DISABLED
    VALUE(free_threaded, 1);
#endif
    print_interpreter();
    print_thread();
    print_frame();
    print_code();
    print_objects();
    printf("},\n");
    return 0;
}
