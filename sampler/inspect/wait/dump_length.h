/* When --dump has seen enough of the threads. */
#pragma once

#include "sampler/inspect/wait/graph.h"

/* Whether the wait that was found would be a symptom if it lasted. */
bool wait_is_suspicious(const struct graph_thread *thread);
/* Whether nothing that follows could change the verdict. */
bool dump_has_proof(const struct wait_graph *graph);
/* Whether a thread keeps running, and it is still open whether it spins. */
bool dump_lacks_samples(const struct wait_graph *graph);
/* Whether the verdict depends on how long the threads go on like this, after a look of that length.
 */
bool dump_is_undecided(const struct wait_graph *graph, int64_t now, int64_t look);
