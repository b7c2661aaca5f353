NEEDED_HEADERS += libunwind-ptrace.h:libunwind-dev
LIBRARIES += -lunwind-ptrace -lunwind-generic -lunwind -llzma
