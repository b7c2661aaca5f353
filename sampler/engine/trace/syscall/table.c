#include "sampler/engine/trace/syscall/table.h"

#include "base/array.h"
#include "base/text.h"
#include "format/syscalls.h"

#include <assert.h>

struct syscall_table {
    ARRAY(struct syscall_kind) kinds[MACHINE_COUNT];
    struct syscall_kind unknown;
};

static const struct {
    const char *name;
    unsigned bits;
} classes[] = {
    {"file", CLASS_FILE},         {"desc", CLASS_DESCRIPTOR}, {"network", CLASS_NETWORK},
    {"net", CLASS_NETWORK},       {"process", CLASS_PROCESS}, {"memory", CLASS_MEMORY},
    {"signal", CLASS_SIGNAL},     {"ipc", CLASS_IPC},         {"clock", CLASS_CLOCK},
    {"creds", CLASS_CREDENTIALS}, {"stat", CLASS_STAT},       {"statfs", CLASS_STATFS},
};

static struct syscall_kind compile(const struct syscall_row *row, enum machine machine)
{
    struct syscall_kind kind = {.row = row};
    const char *types =
        machine == MACHINE_I386 && row->types_on_i386 ? row->types_on_i386 : row->types;
    CLEANUP_FREE char *words = mem_strdup(types ? types : "hex hex hex hex hex hex");
    char *rest;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (word[0] == '=') {
            kind.result = argument_type_find(word + 1);
            assert(kind.result);
            continue;
        }
        struct syscall_argument argument = {argument_type_find(word), constant_set_find(word)};
        assert(!argument.type != !argument.constants);
        assert(kind.argument_count < SYSCALL_ARGUMENT_COUNT);
        kind.arguments[kind.argument_count++] = argument;
    }
    return kind;
}

static unsigned class_named(const char *word)
{
    word += strspn(word, "%");
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (strcmp(classes[i].name, word) == 0)
            return classes[i].bits;
    return 0;
}

static bool mark_matching(struct syscall_table *table, const char *name, unsigned class_bits,
                          bool wanted)
{
    bool found = false;
    for (enum machine machine = 0; machine < MACHINE_COUNT; machine++) {
        ARRAY_FOR_EACH(kind, &table->kinds[machine]) {
            if (kind->row->classes & class_bits || (name && syscall_kind_is(kind, name))) {
                kind->wanted = wanted;
                found = true;
            }
        }
    }
    return found;
}

static void mark_all(struct syscall_table *table, bool wanted)
{
    table->unknown.wanted = wanted;
    for (enum machine machine = 0; machine < MACHINE_COUNT; machine++)
        ARRAY_FOR_EACH(kind, &table->kinds[machine])
            kind->wanted = wanted;
}

/* As in strace, a class may go without its %. But "stat" alone is the call, and "signal" and "ipc",
 * which are calls only on i386, are both. */
static struct error *mark_word(struct syscall_table *table, const char *word, bool wanted)
{
    bool is_call = syscall_number(MACHINE_X86_64, word) != NO_SYSCALL;
    if (strcmp(word, "all") == 0)
        mark_all(table, wanted);
    else if (!mark_matching(table, word, is_call ? 0 : class_named(word), wanted))
        return error_usage("--syscalls: '%s' is neither a syscall nor a class (%%file, %%desc, "
                           "%%network, %%process, %%memory, %%signal, %%ipc, %%clock, %%creds, "
                           "%%stat, %%statfs)",
                           word);
    return NULL;
}

static struct error *apply_list(struct syscall_table *table, const char *list)
{
    if (text_starts_with(list, "trace="))
        list += strlen("trace=");
    bool negated = list[0] == '!';
    mark_all(table, negated);
    CLEANUP_FREE char *words = mem_strdup(list + negated);
    char *rest, *word = strtok_r(words, ", ", &rest);
    if (!word)
        return error_usage("--syscalls: the list is empty");
    for (; word; word = strtok_r(NULL, ", ", &rest))
        TRY(mark_word(table, word, !negated));
    return NULL;
}

struct error *syscall_table_create(const char *list, struct syscall_table **out)
{
    DESTROY(syscall_table) struct syscall_table *table = mem_zalloc(1, sizeof *table);
    table->unknown = compile(syscall_row_named(NULL), MACHINE_UNKNOWN);
    for (enum machine machine = MACHINE_UNKNOWN + 1; machine < MACHINE_COUNT; machine++) {
        for (int32_t number = 0; number < syscall_limit(machine); number++) {
            ARRAY_PUSH(&table->kinds[machine], compile(syscall_row_of(machine, number), machine));
            table->kinds[machine].items[number].name = syscall_name(machine, number);
        }
    }
    TRY(apply_list(table, list ? list : "all"));
    *out = TAKE(table);
    return NULL;
}

void syscall_table_destroy(struct syscall_table *table)
{
    for (enum machine machine = 0; machine < MACHINE_COUNT; machine++)
        ARRAY_DEINIT(&table->kinds[machine]);
    free(table);
}

const struct syscall_kind *syscall_table_find(const struct syscall_table *table,
                                              enum machine machine, int64_t number)
{
    return (uint64_t)number < table->kinds[machine].count ? &table->kinds[machine].items[number]
                                                          : &table->unknown;
}
