/* Hosts made of namespaces, and copies of one host's dump. */
#pragma once

#include "tests/support/hang_report.h"

/* Makes head and node1 to nodeN, which end with the child. `./on HOST COMMAND` runs there. */
struct child *cluster_start(unsigned nodes);

/* Runs on head, and starts its daemons with ./on. Idle ranks yield, as they would on a full node.
 */
#define MPIRUN                                                                                   \
    "./on head mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent \"$PWD/on\" --mca " \
    "plm_rsh_no_tree_spawn 1 --mca mpi_yield_when_idle 1"

/* Starts a job on such hosts as "node1:2,node2", and waits for each rank's line "ready". */
struct child *cluster_run_job(const char *hosts, unsigned ranks, const char *command);
char *ranks_program(void);

/* Writes FOLDER/nodeNNNNN.smp for each rank, from the dump of a host with one: `odd` for that rank,
 * and `usual` for the others. */
void fleet_multiply(const char *folder, unsigned hosts, const char *usual, const char *odd,
                    unsigned odd_rank);

/* psample-report --format hang --json */
PRINTF_LIKE(1) json_object *fleet_judge(const char *format, ...);
