/* libbabeltrace2, loaded only when a trace is read: with GLib it would slow every start. */
#pragma once

#if __has_include(<babeltrace2/babeltrace.h>) && !defined(WITHOUT_BABELTRACE)
#define HAVE_BABELTRACE 1

#include "base/buffer.h"
#include "base/error.h"

#include <babeltrace2/babeltrace.h>
#include <stdbool.h>

#define BABELTRACE_FUNCTIONS(X)                                          \
    X(clock_snapshot_get_ns_from_origin)                                 \
    X(component_filter_borrow_input_port_by_index_const)                 \
    X(component_filter_borrow_output_port_by_index_const)                \
    X(component_sink_borrow_input_port_by_index_const)                   \
    X(component_source_borrow_output_port_by_index_const)                \
    X(component_source_get_output_port_count)                            \
    X(current_thread_clear_error)                                        \
    X(current_thread_take_error)                                         \
    X(error_borrow_cause_by_index)                                       \
    X(error_cause_get_message)                                           \
    X(error_get_cause_count)                                             \
    X(event_borrow_class_const)                                          \
    X(event_borrow_common_context_field_const)                           \
    X(event_borrow_payload_field_const)                                  \
    X(event_borrow_specific_context_field_const)                         \
    X(event_borrow_stream_const)                                         \
    X(event_class_get_name)                                              \
    X(field_array_borrow_element_field_by_index_const)                   \
    X(field_array_get_length)                                            \
    X(field_borrow_class_const)                                          \
    X(field_class_integer_get_preferred_display_base)                    \
    X(field_class_structure_borrow_member_by_index_const)                \
    X(field_class_structure_get_member_count)                            \
    X(field_class_structure_member_get_name)                             \
    X(field_get_class_type)                                              \
    X(field_integer_signed_get_value)                                    \
    X(field_integer_unsigned_get_value)                                  \
    X(field_string_get_length)                                           \
    X(field_string_get_value)                                            \
    X(field_structure_borrow_member_field_by_index_const)                \
    X(field_structure_borrow_member_field_by_name_const)                 \
    X(field_variant_borrow_selected_option_field_const)                  \
    X(graph_add_filter_component)                                        \
    X(graph_add_simple_sink_component)                                   \
    X(graph_add_source_component)                                        \
    X(graph_connect_ports)                                               \
    X(graph_create)                                                      \
    X(graph_run)                                                         \
    X(message_discarded_events_borrow_end_default_clock_snapshot_const)  \
    X(message_discarded_events_borrow_stream_const)                      \
    X(message_discarded_events_get_count)                                \
    X(message_discarded_packets_borrow_end_default_clock_snapshot_const) \
    X(message_discarded_packets_borrow_stream_const)                     \
    X(message_discarded_packets_get_count)                               \
    X(message_event_borrow_default_clock_snapshot_const)                 \
    X(message_event_borrow_event_const)                                  \
    X(message_get_type)                                                  \
    X(message_iterator_next)                                             \
    X(message_packet_beginning_borrow_packet_const)                      \
    X(message_packet_end_borrow_packet_const)                            \
    X(message_put_ref)                                                   \
    X(packet_borrow_context_field_const)                                 \
    X(packet_borrow_stream_const)                                        \
    X(plugin_borrow_filter_component_class_by_name_const)                \
    X(plugin_borrow_source_component_class_by_name_const)                \
    X(plugin_find)                                                       \
    X(stream_borrow_class_const)                                         \
    X(stream_borrow_trace_const)                                         \
    X(stream_class_borrow_default_clock_class_const)                     \
    X(stream_class_discarded_events_have_default_clock_snapshots)        \
    X(stream_class_discarded_packets_have_default_clock_snapshots)       \
    X(trace_borrow_environment_entry_value_by_name_const)                \
    X(value_array_append_string_element)                                 \
    X(value_get_type)                                                    \
    X(value_map_create)                                                  \
    X(value_map_insert_empty_array_entry)                                \
    X(value_string_get)

/* bt->NAME is bt_NAME. */
#define BABELTRACE_MEMBER(name) \
    __typeof__(bt_##name) *name; /* NOLINT(bugprone-macro-parentheses): a member's name */
struct babeltrace {
    BABELTRACE_FUNCTIONS(BABELTRACE_MEMBER)
};

MUST_CHECK struct error *babeltrace_load(struct babeltrace *bt);
/* Gives each message of the trace in turn to the function. */
MUST_CHECK struct error *babeltrace_read(const struct babeltrace *bt, const char *directory,
                                         void (*accept)(void *context, const bt_message *message),
                                         void *context);

/* Members of a structure field, which may be NULL. They give 0 or "" for one that is missing. */
bool babeltrace_has(const struct babeltrace *bt, const bt_field *structure, const char *name);
int64_t babeltrace_integer(const struct babeltrace *bt, const bt_field *structure,
                           const char *name);
const char *babeltrace_string(const struct babeltrace *bt, const bt_field *structure,
                              const char *name);
/* Appends: fd=3, filename="/etc/passwd". Leaves out ret. Long values are cut. */
void babeltrace_describe(const struct babeltrace *bt, const bt_field *structure,
                         struct buffer *out);

#endif
