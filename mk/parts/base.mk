# NEEDED_HEADERS pairs a header with the Debian package that has it.
NEEDED_HEADERS += xxhash.h:libxxhash-dev uthash.h:uthash-dev
