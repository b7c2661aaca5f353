#include "format/schema.h"

SCHEMA(origin, "origin", FIELD("boot", HEX, origin.boot),
       FIELD("pid_namespace", HEX, origin.pid_namespace), FIELD("run", HEX, origin.run),
       FIELD("collected", BOOL, origin.collected), FIELD("name", STRING, origin.name),
       FIELD("left_out", STRING, origin.left_out));

SCHEMA(launch, "launch", FIELD("pid", INT32, launch.pid),
       FIELD("launcher", STRING, launch.launcher), FIELD("job", STRING, launch.job),
       FIELD("rank", UINT32, launch.rank), FIELD("ranks", UINT32, launch.ranks),
       FIELD("pod", STRING, launch.pod), FIELD("unit", STRING, launch.unit));

SCHEMA(connection, "connection", FIELD("pid", INT32, connection.pid),
       FIELD("fd", INT32, connection.fd), FIELD("local", NAME, connection.local),
       FIELD("remote", NAME, connection.remote), FIELD("network", HEX, connection.network),
       FIELD("within_network", BOOL, connection.within_network),
       FIELD("incoming", BOOL, connection.incoming),
       FIELD("unaccepted", BOOL, connection.unaccepted),
       FIELD("spoke_last", BOOL, connection.spoke_last),
       FIELD("beside_fabric", BOOL, connection.beside_fabric),
       FIELD("has_silence", BOOL, connection.has_silence),
       FIELD("silent", SECONDS, connection.silent));

SCHEMA(shared_memory, "shared_memory", FIELD("pid", INT32, shared_memory.pid),
       FIELD("changed", BOOL, shared_memory.changed),
       FIELD("beside_fabric", BOOL, shared_memory.beside_fabric));
