/* The code in one process's address space, and the records that tell a reader of it. Used on the
 * recording thread only. */
#pragma once

#include "format/record.h"
#include "sampler/common/settings.h"
#include "sampler/target/target.h"

/* The files that spaces have open, shared among them, with their unwind rules. */
struct module_cache;

/* Mapping, unmap, image, code_name and note records go to the sink, which never fails and
 * must outlive every space. */
struct module_cache *module_cache_create(const struct output_settings *settings,
                                         struct record_sink sink);
void module_cache_destroy(struct module_cache *cache);
DEFINE_DESTROY(module_cache)

struct space;

/* Shares `process`, and reads its mappings when it needs to. With NULL it knows only what
 * space_inherit and space_add_mapping give it. */
struct space *space_create(struct module_cache *cache, pid_t pid, enum machine machine,
                           struct target *process);
void space_destroy(struct space *space);
DEFINE_DESTROY(space)

void space_inherit(struct space *child, struct space *parent);
/* For an exec: a process that is gone too soon to open has its files looked for where its earlier
 * program or its ancestors would find them, as in a container. */
void space_inherit_root(struct space *next, const struct space *previous);
void space_add_mapping(struct space *space, const struct mapping_record *record);

/* For a process that may be gone before its snapshot is unwound: a listing made just after it. */
struct listing;
void space_add_listing(struct space *space, const struct listing *listing);

/* Sends the mappings of all files' code, once. The first sample does so too. */
void space_introduce(struct space *space);
/* Sends the mapping of a file's code or static data at this address, unless it was sent. */
void space_announce_address(struct space *space, uint64_t address);
/* Sends names that a JIT has published since the last call. Called each second and at the end. */
void space_poll(struct space *space);

/* A new file has begun, and knows nothing of what was sent. */
void module_cache_forget_sent(struct module_cache *cache);
void space_forget_sent(struct space *space);
