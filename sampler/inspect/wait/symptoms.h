/* Signs of a hang that no one wait shows: an event loop that stays away from its poll, a listener
 * whose queue nobody takes from, a frozen cgroup. It writes a record when one starts or ends. */
#pragma once

#include "sampler/inspect/wait/event_loop.h"

struct symptom_watch;

NEVER_NULL struct symptom_watch *symptom_watch_create(const struct settings *settings,
                                                      struct record_sink sink);
void symptom_watch_destroy(struct symptom_watch *watch);

/* Every sample. The target lasts until its process is gone. */
void symptom_watch_sample(struct symptom_watch *watch, const struct loop_sample *sample);
void symptom_watch_thread_gone(struct symptom_watch *watch, pid_t tid);
void symptom_watch_process_gone(struct symptom_watch *watch, pid_t pid);
/* As wait_observer_tick. */
void symptom_watch_tick(struct symptom_watch *watch, int64_t now, bool last);

/* The one that the thread bears, as in struct thread_facts, with no `object`; or NULL. */
const struct symptom_record *symptom_watch_find(const struct symptom_watch *watch, pid_t pid,
                                                pid_t tid);
/* Whether one would be written if a look of that length went on. */
bool symptom_watch_is_undecided(const struct symptom_watch *watch, int64_t now, int64_t look);
/* Whether a listener's queue has yet to be watched for long enough, as after a late start. */
bool symptom_watch_awaits_backlog(const struct symptom_watch *watch);
