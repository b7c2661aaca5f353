#include "report/view/hang/fleet.h"

#include "report/analysis/fleet_groups.h"
#include "report/text/fleet.h"

static void write_names(struct json *json, const char *key, const name_list *names)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    append_name_ranges(&text, names, ALL_RANGES);
    json_string(json, key, names->count ? buffer_string(&text) : NULL);
}

static void write_numbers(struct json *json, const char *key, const number_ranges *numbers)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    append_number_ranges(&text, numbers, ALL_RANGES);
    json_string(json, key, numbers->count ? buffer_string(&text) : NULL);
}

static void write_parting_frame(struct json *json, const char *key, const struct profile *profile,
                                struct place place, size_t height)
{
    CLEANUP_ARRAY frame_list frames = {0};
    place_list_frames(profile, place, &frames);
    if (height >= frames.count) {
        json_null(json, key);
        return;
    }
    const struct profile_frame *frame = frames.items[height];
    bool is_call = place.call && height + 1 == frames.count;
    json_begin_object(json, key);
    json_string(json, "function", is_call ? place.call : profile_function_of(profile, frame)->name);
    json_string(json, "file", frame->file);
    if (frame->line)
        json_unsigned(json, "line", frame->line);
    else
        json_null(json, "line");
    json_end_object(json);
}

static void write_group(struct json *json, const struct profile *profile,
                        const struct process_group *group)
{
    CLEANUP(process_names_deinit) struct process_names names;
    process_names_init(&names, profile, &group->processes);
    const struct thread_kind *kind = group->parting.kind ?: group->kinds.items;
    json_newline(json);
    json_begin_object(json, NULL);
    json_unsigned(json, "processes", group->processes.count);
    json_string(json, "name", profile->processes.items[group->processes.items[0]].name);
    write_names(json, "hosts", &names.hosts);
    write_numbers(json, "ranks", &names.ranks);
    write_names(json, "pods", &names.pods);
    json_string(json, "verdict", verdict_name(group->verdict));
    json_bool(json, "odd", group->is_odd);
    json_string(json, "call", kind->place.call);
    if (group->parting.other) {
        write_parting_frame(json, "parts_at", profile, kind->place, group->parting.height);
        write_parting_frame(json, "rest_at", profile, group->parting.other->place,
                            group->parting.height);
    }
    json_stack(json, "frames", profile, kind->place.stack);
    json_end_object(json);
}

static void write_problem(struct json *json, const char *kind, const char *host, const char *path,
                          const char *text)
{
    json_newline(json);
    json_begin_object(json, NULL);
    json_string(json, "kind", kind);
    json_string(json, "host", host);
    json_string(json, "path", path);
    json_string(json, "text", text);
    json_end_object(json);
}

static void write_gaps(struct json *json, const struct fleet *fleet, const struct profile *profile)
{
    json_begin_array(json, "missing_hosts");
    ARRAY_FOR_EACH(host, &fleet->missing_hosts)
        json_string(json, NULL, *host);
    json_end_array(json);
    json_begin_array(json, "missing_ranks");
    ARRAY_FOR_EACH(job, &fleet->jobs) {
        if (!job->missing.count)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "job", job->name);
        write_numbers(json, "ranks", &job->missing);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "problems");
    ARRAY_FOR_EACH(text, &profile->unread)
        write_problem(json, "unread", NULL, NULL, *text);
    for (size_t i = 0; i < profile->recordings.count; i++) {
        const struct profile_recording *recording = &profile->recordings.items[i];
        const char *host = profile->hosts.items[recording->host].label;
        if (fleet->looks[i].is_cut)
            write_problem(json, "cut", host, recording->path, NULL);
        if (recording->origin.left_out)
            write_problem(json, "left-out", host, recording->path, recording->origin.left_out);
    }
    json_end_array(json);
}

static void write_circles(struct json *json, const struct hang *hang, const struct profile *profile)
{
    json_begin_array(json, "circles");
    ARRAY_FOR_EACH(index, &hang->roots) {
        const struct hang_thread *root = &hang->threads.items[*index], *thread = root;
        if (root->root != *index || root->next == PROFILE_NONE)
            continue;
        json_begin_array(json, NULL);
        do {
            json_thread_id(json, NULL, profile, thread->thread);
            thread = &hang->threads.items[thread->next];
        } while (thread != root);
        json_end_array(json);
    }
    ARRAY_FOR_EACH(cycle, &hang->cycles) {
        json_begin_array(json, NULL);
        ARRAY_FOR_EACH(index, cycle)
            json_thread_id(json, NULL, profile, hang->threads.items[*index].thread);
        json_end_array(json);
    }
    json_end_array(json);
}

void fleet_write_json(struct json *json, const struct hang *hang, const struct profile *profile)
{
    write_gaps(json, hang->fleet, profile);
    write_circles(json, hang, profile);
    CLEANUP(process_groups_deinit) process_groups groups;
    process_groups_init(&groups, hang, profile);
    json_begin_array(json, "groups");
    ARRAY_FOR_EACH(group, &groups)
        write_group(json, profile, group);
    json_end_array(json);
}
