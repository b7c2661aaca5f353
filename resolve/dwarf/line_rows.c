/* Runs a line program, and keeps its rows by sequence. */
#include "resolve/dwarf/internal.h"

enum { BLOCK_ROWS = 8 };
enum { FILE_BITS = 20, COLUMN_BITS = 12 };
enum { FILE_MASK = (1 << FILE_BITS) - 1, COLUMN_MASK = (1 << COLUMN_BITS) - 1 };

struct line_row {
    uint32_t offset; /* from the start of its sequence */
    uint32_t line, discriminator;
    uint32_t file : FILE_BITS, column : COLUMN_BITS;
};

struct line_machine {
    struct unit *unit;
    uint64_t address, file, line, column, discriminator;
    uint64_t start; /* of the sequence */
    size_t first_row;
};

static inline void add_row(struct line_machine *machine)
{
    struct line_table *table = &machine->unit->lines;
    if (table->rows.count == machine->first_row)
        machine->start = machine->address;
    struct line_row row = {
        .offset = (uint32_t)(machine->address - machine->start),
        .line = (uint32_t)machine->line,
        .discriminator = (uint32_t)machine->discriminator,
        .file = (machine->file < FILE_MASK ? machine->file : FILE_MASK) & FILE_MASK,
        .column = (machine->column <= COLUMN_MASK ? machine->column : 0) & COLUMN_MASK,
    };
    machine->discriminator = 0;
    /* Of the rows for one address, the last describes the instruction. */
    if (table->rows.count > machine->first_row &&
        table->rows.items[table->rows.count - 1].offset == row.offset)
        table->rows.count--;
    ARRAY_PUSH(&table->rows, row);
}

static void end_sequence(struct line_machine *machine)
{
    struct line_table *table = &machine->unit->lines;
    if (table->rows.count > machine->first_row &&
        debug_info_is_code(machine->unit->owner, machine->start)) {
        range_index_add(&table->sequences, machine->start, machine->address,
                        (uint32_t)table->sequence_starts.count - 1);
        ARRAY_PUSH(&table->sequence_starts, (uint32_t)table->rows.count);
    } else {
        table->rows.count = machine->first_row;
    }
    *machine =
        (struct line_machine){machine->unit, .file = 1, .line = 1, .first_row = table->rows.count};
}

static void run_extended(struct line_machine *machine, struct cursor operation)
{
    uint8_t opcode = cursor_byte(&operation);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (opcode == DW_LNE_set_address)
        machine->address = cursor_unsigned(&operation, operation.left);
    else if (opcode == DW_LNE_set_discriminator)
        machine->discriminator = cursor_uleb(&operation);
}

static void run_standard(struct line_machine *machine, uint8_t opcode, struct cursor *program)
{
    const struct line_table *table = &machine->unit->lines;
    switch (opcode) {
    case 0:
        run_extended(machine, cursor_take(program, cursor_uleb(program)));
        break;
    case DW_LNS_copy:
        add_row(machine);
        break;
    case DW_LNS_advance_pc:
        machine->address += cursor_uleb(program) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        machine->line += cursor_leb128(program, true);
        break;
    case DW_LNS_set_file:
        machine->file = cursor_uleb(program);
        break;
    case DW_LNS_set_column:
        machine->column = cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        machine->address += (uint64_t)((UINT8_MAX - table->opcode_base) / table->line_range) *
                            table->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += cursor_unsigned(program, 2);
        break;
    default:
        for (unsigned i = 0; i < table->argument_counts.next[opcode - 1]; i++)
            cursor_uleb(program);
    }
}

static void read_rows(struct unit *unit)
{
    struct line_table *table = &unit->lines;
    line_table_read_header(unit);
    table->rows_read = true;
    ARRAY_PUSH(&table->sequence_starts, 0);
    struct line_machine machine = {unit, .file = 1, .line = 1};
    struct cursor program = table->program;
    while (program.left) {
        uint8_t opcode = cursor_byte(&program);
        if (opcode < table->opcode_base) {
            run_standard(&machine, opcode, &program);
            continue;
        }
        unsigned step = opcode - table->opcode_base;
        machine.address += (uint64_t)(step / table->line_range) * table->instruction_size;
        machine.line += (uint64_t)table->line_base + step % table->line_range;
        add_row(&machine);
    }
    if (program.failed || table->rows.count > machine.first_row)
        debug_info_damaged(unit->owner, "a line table");
    ARRAY_TRIM(&table->rows);
    for (size_t i = 0; i < table->rows.count; i += BLOCK_ROWS)
        ARRAY_PUSH(&table->marks, table->rows.items[i].offset);
    range_index_sort(&table->sequences);
}

/* Searches the marks first: they stay in the processor's cache, and the rows do not. */
static const struct line_row *find_row(const struct line_table *table, uint32_t sequence,
                                       uint64_t offset)
{
    size_t row = table->sequence_starts.items[sequence],
           end = table->sequence_starts.items[sequence + 1];
    size_t block = row / BLOCK_ROWS;
    for (size_t count = (end - 1) / BLOCK_ROWS - block + 1; count > 1; count -= count / 2)
        block += table->marks.items[block + count / 2] <= offset ? count / 2 : 0;
    if (row < block * BLOCK_ROWS)
        row = block * BLOCK_ROWS;
    while (row + 1 < end && table->rows.items[row + 1].offset <= offset)
        row++;
    return &table->rows.items[row];
}

bool unit_find_line(struct unit *unit, uint64_t address, struct source_position *position)
{
    struct line_table *table = &unit->lines;
    if (!table->rows_read)
        read_rows(unit);
    const struct indexed_range *sequence = range_index_seek(&table->sequences, address);
    if (!sequence)
        return false;
    const struct line_row *row = find_row(table, sequence->value, address - sequence->start);
    *position = (struct source_position){unit_file_path(unit, row->file), row->line, row->column,
                                         row->discriminator};
    return true;
}
