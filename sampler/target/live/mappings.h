/* The live target's operations on mappings and the files behind them. */
#pragma once

#include "sampler/target/live/process.h"
#include "sampler/target/space/listing.h"
#include "sampler/target/space/locate.h"

enum listing_outcome proc_query_mappings(const struct target *process, struct mapping_query wanted,
                                         struct listing *listing);
bool proc_still_maps(const struct target *process, const struct mapping *mapping);
struct module *proc_open_module(const struct target *process, struct module_search *search);
int proc_open_root(const struct target *process);

enum { MAP_FILE_NAME_SIZE = 48 };
/* "map_files/START-END" */
void proc_map_file_name(const struct mapping *mapping, char name[MAP_FILE_NAME_SIZE]);
