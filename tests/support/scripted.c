#include "tests/support/scripted.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/random.h"
#include "format/writer.h"

enum {
    CODE_START = 0x400000,
    CODE_SIZE = 0x100000,
    FUNCTION_SIZE = 16,
    DEPTH_LIMIT = 64,
    FUTEX = 202
};

char *scripted_self_recording(const char *flags)
{
    char *program = fixture_build(
        "self_recording.c",
        test_format("gcc -O1 -g -Wl,--build-id=0x" SELF_RECORDING_BUILD_ID " %s", flags));
    run_ok("'%s' " SELF_RECORDING_BUILD_ID " >self.smp", program);
    return program;
}

void scripted_write(struct scripted *script, struct record record)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    record_write(&record, &text);
    require(fwrite(text.data, 1, text.length, script->file) == text.length);
}

struct scripted scripted_begin(const char *path, const char *process,
                               const struct header_record *header)
{
    struct scripted script = {fopen(path, "w"), SCRIPTED_START - SCRIPTED_INTERVAL};
    require(script.file);
    struct record record = {RECORD_HEADER,
                            .header = {.event = "wall", .interval = SCRIPTED_INTERVAL}};
    if (header)
        record.header = *header;
    record.header.version = FORMAT_VERSION;
    record.header.time = SCRIPTED_START;
    scripted_write(&script, record);
    scripted_write(&script, (struct record){RECORD_PROCESS, .process = {.pid = SCRIPTED_PID,
                                                                        .machine = MACHINE_X86_64,
                                                                        .name = process}});
    struct mapping code = {.start = CODE_START,
                           .end = CODE_START + CODE_SIZE,
                           .inode = 1,
                           .readable = true,
                           .executable = true,
                           .path = "/nowhere/app"};
    scripted_write(
        &script,
        (struct record){RECORD_MAPPING, .mapping = {.pid = SCRIPTED_PID,
                                                    .mapping = code,
                                                    .build_id = {(const uint8_t *)"\xab\xcd", 2}}});
    return script;
}

void scripted_function(struct scripted *script, unsigned number, const char *name, const char *file,
                       uint32_t line)
{
    uint64_t offset = (uint64_t)number * FUNCTION_SIZE;
    for (int is_return = 0; is_return <= 1; is_return++)
        scripted_write(script, (struct record){RECORD_SYMBOL, .symbol = {.module = "abcd",
                                                                         .offset = offset,
                                                                         .is_return = is_return,
                                                                         .address = offset,
                                                                         .function = name,
                                                                         .file = file,
                                                                         .line = line}});
}

void scripted_thread(struct scripted *script, pid_t tid, const char *name)
{
    scripted_write(
        script,
        (struct record){RECORD_THREAD, .thread = {.pid = SCRIPTED_PID, .tid = tid, .name = name}});
}

void scripted_round(struct scripted *script)
{
    scripted_write(script,
                   (struct record){RECORD_ROUND, .round = {script->time += SCRIPTED_INTERVAL, 1}});
}

void scripted_sample(struct scripted *script, pid_t tid, char state, const unsigned *functions)
{
    struct stack_frame frames[DEPTH_LIMIT];
    size_t count = 0;
    while (functions[count])
        count++;
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct stack_frame){CODE_START + functions[count - 1 - i] * FUNCTION_SIZE, 0};
    scripted_write(script, (struct record){RECORD_SAMPLE,
                                           .sample = {.time = script->time,
                                                      .tid = tid,
                                                      .state = state,
                                                      .syscall = state == 'S' ? FUTEX : NO_SYSCALL,
                                                      .count = 1,
                                                      .stack = {frames, count, STACK_WHOLE}}});
}

void scripted_end(struct scripted *script)
{
    scripted_write(script, (struct record){RECORD_TOTALS,
                                           .totals = {.time = script->time + SCRIPTED_INTERVAL}});
    require(fclose(script->file) == 0);
}

const char *const hostile_names[] = {
    "</script><script>window.broken=1</script>",
    "<!--<script>",
    "<img src=x onerror=\"window.broken=1\">",
    "]]></title>&amp;'\"",
    "semi;colon 7",
    "two\nlines\r\nfn=(1) forged\n0x0 0 999 999",
    "\x1b[2J\x1b]0;title\a",
    "broken \xff\xc0\xaf \xed\xa0\x80",
    "\xef\xbf\xbf\xe2\x80\xa8\xe2\x80\xae",
    "(1)",
    "../../../escaped",
    "%s%n\\",
};

size_t scripted_hostile(void)
{
    struct scripted script = scripted_begin(
        "hostile.smp", test_format("%s%s%s", hostile_names[0], hostile_names[5], hostile_names[6]),
        NULL);
    scripted_round(&script);
    for (unsigned i = 0; i < COUNT_OF(hostile_names); i++) {
        scripted_function(&script, i + 1, hostile_names[i], hostile_names[i], 1);
        scripted_thread(&script, (pid_t)(SCRIPTED_PID + i), hostile_names[i]);
        scripted_sample(&script, (pid_t)(SCRIPTED_PID + i), 'R', STACK(i + 1));
    }
    scripted_end(&script);
    return COUNT_OF(hostile_names);
}

void scripted_crowd(const char *path, unsigned threads, unsigned rounds, uint64_t seed)
{
    enum { FUNCTIONS = 3000, STACKS = 20000, DEEPEST = 40 };
    struct scripted script = scripted_begin(path, "crowd", NULL);
    for (unsigned i = 1; i <= FUNCTIONS; i++)
        scripted_function(&script, i, test_format("step_%u", i),
                          test_format("/src/part%u.c", i % 50), i);
    for (unsigned i = 0; i < threads; i++)
        scripted_thread(&script, (pid_t)(1000 + i), test_format("worker-%u", i));
    /* Each stack branches off an earlier one, as in a real program. */
    unsigned(*stacks)[DEEPEST + 1] = test_own(mem_zalloc(STACKS, sizeof *stacks));
    for (unsigned i = 0; i < STACKS; i++) {
        const unsigned *parent = stacks[random_below(&seed, i)];
        uint64_t length = 10 + random_below(&seed, DEEPEST - 10),
                 shared = length - random_below(&seed, 6);
        for (unsigned depth = 0; depth < length; depth++)
            stacks[i][depth] = depth < shared && parent[depth]
                                   ? parent[depth]
                                   : 1 + (unsigned)random_below(&seed, FUNCTIONS);
    }
    for (unsigned round = 0; round < rounds; round++) {
        scripted_round(&script);
        for (unsigned i = 0; i < threads; i++) {
            uint64_t stack = random_below(&seed, 1 + random_below(&seed, STACKS));
            scripted_sample(&script, (pid_t)(1000 + i), stack % 3 ? 'S' : 'R', stacks[stack]);
        }
    }
    scripted_end(&script);
}
