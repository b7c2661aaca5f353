#include "format/sample_text.h"

#include "base/number.h"
#include "format/reader.h"
#include "format/register_skip.h"
#include "format/seconds.h"
#include "format/stack_text.h"

static void write_number(const char *key, int64_t value, struct buffer *out)
{
    buffer_append_string(out, key);
    buffer_append_decimal(out, value);
}

static void write_registers(const struct sample_record *sample, struct buffer *out)
{
    const struct machine_info *info = machine_info(sample->machine);
    bool names_tell_machine = sample->machine == MACHINE_UNKNOWN;
    for (unsigned number = 0; number < info->register_count; number++) {
        if (!registers_has(&sample->registers, number))
            continue;
        names_tell_machine |= number != info->flags;
        buffer_append_string(out, ";r_");
        buffer_append_string(out, info->register_names[number]);
        buffer_append_char(out, '=');
        buffer_append_hex(out, sample->registers.value[number]);
    }
    if (!names_tell_machine) {
        buffer_append_string(out, ";m=");
        buffer_append_string(out, info->name);
    }
}

static bool is_state(char state)
{
    return (state | 0x20) >= 'a' && (state | 0x20) <= 'z';
}

void sample_write(const struct sample_record *sample, struct buffer *out)
{
    buffer_append_string(out, "t=");
    seconds_write_microseconds(sample->time > 0 ? sample->time : 0, out);
    write_number(";p=", sample->tid, out);
    if (is_state(sample->state))
        buffer_append(out, (char[]){';', 's', '=', sample->state}, 4);
    /* With no state, a reader would take the syscall from the registers. */
    if (sample->syscall != NO_SYSCALL || (!is_state(sample->state) && sample->registers.known))
        write_number(";sc=", sample->syscall, out);
    if (sample->count != 1)
        write_number(";n=", sample->count, out);
    if (sample->waiting)
        write_number(";w=", sample->waiting, out);
    if (sample->held)
        buffer_append_string(out, ";h=1");
    if (sample->in_kernel)
        buffer_append_string(out, ";ik=1");
    write_registers(sample, out);
    buffer_append_char(out, ';');
    stack_write_shape(&sample->stack, out);
    out->data[out->length - 1] = '\t';
    stack_write_addresses(&sample->stack, ' ', out);
}

enum { HEX_DIGIT = 1, ENDS_VALUE = 2, ENDS_KEY = 4 };

static const uint8_t classes[256] = {
    ['0' ... '9'] = HEX_DIGIT,      ['a' ... 'f'] = HEX_DIGIT,
    ['A' ... 'F'] = HEX_DIGIT,      ['\0'] = ENDS_KEY | ENDS_VALUE,
    ['\t'] = ENDS_KEY | ENDS_VALUE, [' '] = ENDS_KEY | ENDS_VALUE,
    [';'] = ENDS_KEY | ENDS_VALUE,  ['='] = ENDS_KEY,
};

static bool is(char character, int class)
{
    return classes[(uint8_t)character] & class;
}

static const char *find(const char *at, int class)
{
    while (!is(*at, class))
        at++;
    return at;
}

/* The keys that belong to the stack's shape, in stack_parse's order. */
enum { SHAPE_KERNEL, SHAPE_INTERRUPTED, SHAPE_HIDDEN, SHAPE_RUNTIME, SHAPE_END, SHAPE_KEY_COUNT };

struct parser {
    struct sample_record *sample;
    bool skip_registers;
    bool has_time, has_syscall;
    unsigned next_register;
    bool has_early_flags; /* every machine has them, so they wait until the machine is known */
    uint64_t early_flags;
    const char *shape[SHAPE_KEY_COUNT];
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return *text == *word && strncmp(text, word, length) == 0 && !word[length];
}

/* -1 for none. Registers mostly come in order, so the search starts at `first`. */
static int find_register(enum machine machine, const char *name, size_t length, unsigned first)
{
    const struct machine_info *info = machine_info(machine);
    for (unsigned tried = 0, number = first; tried < info->register_count; tried++, number++) {
        if (number >= info->register_count)
            number = 0;
        if (is_word(name, length, info->register_names[number]))
            return (int)number;
    }
    return -1;
}

static void keep_register(struct parser *parser, const char *name, size_t length, uint64_t value)
{
    struct sample_record *sample = parser->sample;
    if (sample->machine == MACHINE_UNKNOWN && is_word(name, length, "eflags")) {
        parser->has_early_flags = true;
        parser->early_flags = value;
        return;
    }
    for (enum machine machine = 0; !sample->machine && machine < MACHINE_COUNT; machine++) {
        if (find_register(machine, name, length, 0) >= 0)
            sample->machine = machine;
    }
    int number = find_register(sample->machine, name, length, parser->next_register);
    if (number >= 0) {
        registers_set(&sample->registers, (unsigned)number, value);
        parser->next_register = (unsigned)number + 1;
    }
}

/* Each of these returns the end of the value, or NULL if it is bad. */

static const char *parse_register(struct parser *parser, const char *name, const char *value)
{
    const struct sample_record *sample = parser->sample;
    bool may_name_syscall = !sample->state && *name == 'o';
    if (parser->skip_registers && sample->machine && !may_name_syscall) {
        const char *end = value;
        while (is(*end, HEX_DIGIT))
            end++;
        if (end > value && end - value <= 16 && is(*end, ENDS_VALUE))
            return end;
    }
    size_t length = (size_t)(value - 1 - name);
    uint64_t number;
    if (!scan_hex(&value, &number))
        return NULL;
    keep_register(parser, name, length, number);
    return value;
}

static const char *parse_number(const char *value, int64_t minimum, int64_t maximum,
                                int64_t *number)
{
    return scan_signed(&value, number) && *number >= minimum && *number <= maximum ? value : NULL;
}

static const char *parse_machine(const char *value, enum machine *found)
{
    const char *end = find(value, ENDS_VALUE);
    for (enum machine machine = 0; !*found && machine < MACHINE_COUNT; machine++) {
        if (is_word(value, (size_t)(end - value), machine_info(machine)->name))
            *found = machine;
    }
    return end;
}

#define KEY(first, second, third) ((first) | (second) << 8 | (third) << 16)

static int pack_key(const char *key, size_t length)
{
    const uint8_t *bytes = (const uint8_t *)key;
    return length > 3 ? 0 : KEY(bytes[0], length > 1 ? bytes[1] : 0, length > 2 ? bytes[2] : 0);
}

static const char *parse_attribute(struct parser *parser, const char *key, const char *value)
{
    struct sample_record *sample = parser->sample;
    int64_t number = 0;
    switch (pack_key(key, (size_t)(value - 1 - key))) {
    case 't':
        parser->has_time = true;
        return scan_seconds(&value, &sample->time) ? value : NULL;
    case 'p':
        value = parse_number(value, 0, INT32_MAX, &number);
        sample->tid = (pid_t)number;
        return value;
    case 's':
        sample->state = *value;
        return is_state(*value) ? value + 1 : NULL;
    case KEY('s', 'c', 0):
        value = parse_number(value, INT32_MIN, INT32_MAX, &number);
        sample->syscall = number < 0 ? NO_SYSCALL : (int32_t)number;
        parser->has_syscall = true;
        return value;
    case 'n':
        value = parse_number(value, 0, SAMPLE_COUNT_LIMIT, &number);
        sample->count = (uint32_t)number;
        return value;
    case 'w':
        value = parse_number(value, 0, SAMPLE_COUNT_LIMIT, &number);
        sample->waiting = (uint32_t)number;
        return value;
    case 'h':
        sample->held = *value == '1';
        return parse_number(value, 0, 1, &number);
    case KEY('i', 'k', 0):
        sample->in_kernel = *value == '1';
        return parse_number(value, 0, 1, &number);
    case 'm':
        return parse_machine(value, &sample->machine);
    case 'k':
        parser->shape[SHAPE_KERNEL] = key;
        break;
    case 'i':
        parser->shape[SHAPE_INTERRUPTED] = key;
        break;
    case 'x':
        parser->shape[SHAPE_HIDDEN] = key;
        break;
    case 'f':
        parser->shape[SHAPE_RUNTIME] = key;
        break;
    case KEY('e', 'n', 'd'):
        parser->shape[SHAPE_END] = key;
        break;
    }
    return find(value, ENDS_VALUE);
}

static struct error *refuse_attribute(const char *key, const char *problem)
{
    ptrdiff_t length = find(key, ENDS_VALUE) - key;
    return error_create("\"%.*s\" %s", length < 60 ? (int)length : 60, key, problem);
}

static struct error *refuse_value(const char *key)
{
    if (key[0] == 'n' && key[1] == '=') {
        CLEANUP_FREE char *problem =
            mem_format("is not a count up to the limit of %d", SAMPLE_COUNT_LIMIT);
        return refuse_attribute(key, problem);
    }
    return refuse_attribute(key, key[0] == 't'   ? "is not a time in seconds"
                                 : key[0] == 'p' ? "is not a thread id"
                                 : key[0] == 'r' ? "is not a register's value in hex"
                                                 : "has a bad value");
}

/* A sample with no state may need a register for its syscall. */
static bool can_skip_registers(const struct parser *parser)
{
    return parser->skip_registers && parser->sample->machine && parser->sample->state;
}

static struct error *parse_attributes(struct parser *parser, const char **cursor, const char *end)
{
    const char *at = *cursor;
    if (*at >= '0' && *at <= '9') {
        parser->has_time = scan_seconds(&at, &parser->sample->time) && is(*at, ENDS_VALUE);
        if (!parser->has_time)
            return refuse_attribute(*cursor, "is not a time in seconds");
    }
    for (;;) {
        if (at[0] == ';' && at[1] == 'r' && can_skip_registers(parser))
            at = register_text_skip(at, end);
        while (*at == ';')
            at++;
        if (is(*at, ENDS_VALUE))
            break;
        const char *key = at, *equals = find(at, ENDS_KEY);
        if (*equals != '=')
            return refuse_attribute(key, "is neither a time nor key=value");
        at = key[0] == 'r' && key[1] == '_' ? parse_register(parser, key + 2, equals + 1)
                                            : parse_attribute(parser, key, equals + 1);
        if (!at || !is(*at, ENDS_VALUE))
            return refuse_value(key);
    }
    *cursor = at;
    return NULL;
}

static void finish_registers(const struct parser *parser)
{
    struct sample_record *sample = parser->sample;
    if (!sample->machine)
        return;
    const struct machine_info *info = machine_info(sample->machine);
    if (parser->has_early_flags)
        registers_set(&sample->registers, info->flags, parser->early_flags);
    if (!sample->state && !parser->has_syscall &&
        registers_has(&sample->registers, info->syscall_number)) {
        int32_t number = (int32_t)sample->registers.value[info->syscall_number];
        sample->syscall = number < 0 ? NO_SYSCALL : number;
    }
    if (parser->skip_registers)
        sample->registers.known = 0;
}

static struct bytes join_stack_text(const struct parser *parser, const char *addresses,
                                    size_t length, struct buffer *scratch)
{
    scratch->length = 0;
    for (size_t i = 0; i < SHAPE_KEY_COUNT; i++) {
        const char *item = parser->shape[i];
        if (item) {
            buffer_append(scratch, item, (size_t)(find(item, ENDS_VALUE) - item));
            buffer_append_char(scratch, ';');
        }
    }
    if (!scratch->length)
        return (struct bytes){(const uint8_t *)addresses, length};
    buffer_append(scratch, addresses, length);
    return (struct bytes){(const uint8_t *)buffer_string(scratch), scratch->length};
}

struct error *sample_parse(const char *text, size_t length, bool skip_registers,
                           struct sample_record *sample, struct buffer *scratch,
                           struct bytes *stack_text)
{
    *sample = (struct sample_record){.syscall = NO_SYSCALL, .count = 1};
    struct parser parser = {.sample = sample, .skip_registers = skip_registers};
    const char *at = text;
    TRY(parse_attributes(&parser, &at, text + length));
    if (!parser.has_time)
        return error_create("the sample has no time");
    if (sample->waiting > sample->count)
        return error_create("the sample waits for more (w) than it counts for (n)");
    if (!*at++)
        return error_create("the sample has no tab before its stack");
    finish_registers(&parser);
    *stack_text = join_stack_text(&parser, at, length - (size_t)(at - text), scratch);
    return NULL;
}
