#include "report/import/ctf/library.h"

#ifdef HAVE_BABELTRACE

#include "base/file.h"

#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>

#define LIBRARY_FILE "libbabeltrace2.so.0"
#define LOAD_FUNCTION(name) complete &= (bt->name = dlsym(library, "bt_" #name)) != NULL;

struct error *babeltrace_load(struct babeltrace *bt)
{
    /* The library would start Python to look for more plugins. */
    setenv("LIBBABELTRACE2_DISABLE_PYTHON_PLUGINS", "1", true);
    void *library = dlopen(LIBRARY_FILE, RTLD_NOW);
    if (!library)
        return error_create("reading CTF needs libbabeltrace2 (the package libbabeltrace2-0): %s",
                            dlerror());
    bool complete = true;
    BABELTRACE_FUNCTIONS(LOAD_FUNCTION)
    return complete ? NULL : error_create(LIBRARY_FILE " lacks a function that psample needs");
}

/* The first cause is the innermost. */
static struct error *library_error(const struct babeltrace *bt, const char *what)
{
    const bt_error *error = bt->current_thread_take_error();
    if (!error || !bt->error_get_cause_count(error))
        return error_create("%s", what);
    const char *cause = bt->error_cause_get_message(bt->error_borrow_cause_by_index(error, 0));
    const char *details = strchr(cause, '=') ? strstr(cause, ": ") : NULL;
    int length = (int)(details ? (size_t)(details - cause) : strlen(cause));
    return error_create("%s (libbabeltrace2: %.*s)", what, length, cause);
}

struct consumer {
    const struct babeltrace *bt;
    void (*accept)(void *context, const bt_message *message);
    void *context;
};

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
                                                                  void *data)
{
    const struct consumer *consumer = data;
    bt_message_array_const messages;
    uint64_t count;
    switch (consumer->bt->message_iterator_next(iterator, &messages, &count)) {
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
        break;
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
    default:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
    }
    for (uint64_t i = 0; i < count; i++) {
        consumer->accept(consumer->context, messages[i]);
        consumer->bt->message_put_ref(messages[i]);
    }
    return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

static const bt_plugin *find_plugin(const struct babeltrace *bt, const char *name)
{
    const bt_plugin *plugin = NULL;
    return bt->plugin_find(name, false, false, true, true, false, &plugin) == 0 ? plugin : NULL;
}

/* The process is killed after this much processor time. 0 lifts the limit. */
static void limit_processor_time(time_t seconds)
{
    signal(SIGPROF, SIG_DFL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {.tv_sec = seconds}}, NULL);
}

/* Many times what a sound trace takes. Version 2.1 never finishes indexing a stream in which a
 * packet is all zeros, as a crash leaves it. */
static time_t seconds_to_index(const char *directory)
{
    enum { LEAST_SECONDS = 5, BYTES_PER_SECOND = 4 << 20 };
    CLEANUP_DIR DIR *files = opendir(directory);
    off_t size = 0;
    struct stat status;
    for (struct dirent *entry; files && (entry = readdir(files));)
        size += fstatat(dirfd(files), entry->d_name, &status, 0) == 0 ? status.st_size : 0;
    return LEAST_SECONDS + size / BYTES_PER_SECOND;
}

static const bt_component_source *add_source(const struct babeltrace *bt, bt_graph *graph,
                                             const bt_plugin *ctf, const char *directory)
{
    const bt_component_class_source *class =
        bt->plugin_borrow_source_component_class_by_name_const(ctf, "fs");
    bt_value *parameters = bt->value_map_create(), *inputs;
    const bt_component_source *source;
    bool added = class && parameters &&
                 bt->value_map_insert_empty_array_entry(parameters, "inputs", &inputs) == 0 &&
                 bt->value_array_append_string_element(inputs, directory) == 0 &&
                 bt->graph_add_source_component(graph, class, "trace", parameters,
                                                BT_LOGGING_LEVEL_NONE, &source) == 0;
    return added ? source : NULL;
}

static bool connect_sink(const struct babeltrace *bt, bt_graph *graph, const bt_plugin *utilities,
                         const bt_component_source *source, struct consumer *consumer)
{
    const bt_component_class_filter *class =
        bt->plugin_borrow_filter_component_class_by_name_const(utilities, "muxer");
    const bt_component_filter *muxer;
    const bt_component_sink *sink;
    if (!class ||
        bt->graph_add_filter_component(graph, class, "muxer", NULL, BT_LOGGING_LEVEL_NONE,
                                       &muxer) ||
        bt->graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, consumer, &sink))
        return false;
    /* The muxer adds a port whenever one is connected. */
    for (uint64_t i = 0; i < bt->component_source_get_output_port_count(source); i++)
        if (bt->graph_connect_ports(
                graph, bt->component_source_borrow_output_port_by_index_const(source, i),
                bt->component_filter_borrow_input_port_by_index_const(muxer, i), NULL))
            return false;
    return bt->graph_connect_ports(
               graph, bt->component_filter_borrow_output_port_by_index_const(muxer, 0),
               bt->component_sink_borrow_input_port_by_index_const(sink, 0), NULL) == 0;
}

/* Nothing is released, since the process ends with the trace. */
struct error *babeltrace_read(const struct babeltrace *bt, const char *directory,
                              void (*accept)(void *context, const bt_message *message),
                              void *context)
{
    const bt_plugin *ctf = find_plugin(bt, "ctf"),
                    *utilities = ctf ? find_plugin(bt, "utils") : NULL;
    if (!utilities)
        return library_error(bt, "the ctf and utils plugins of libbabeltrace2 are not installed");
    bt_graph *graph = bt->graph_create(0);
    limit_processor_time(seconds_to_index(directory));
    const bt_component_source *source = graph ? add_source(bt, graph, ctf, directory) : NULL;
    limit_processor_time(0);
    struct consumer consumer = {bt, accept, context};
    if (!source || !connect_sink(bt, graph, utilities, source, &consumer))
        return library_error(bt, "not a readable CTF trace: its metadata or a stream is damaged");
    return bt->graph_run(graph) == BT_GRAPH_RUN_STATUS_OK
               ? NULL
               : library_error(bt, "a stream of the trace is damaged");
}

#endif
