#include "sampler/target/live/kernel_tables.h"

#include "base/number.h"
#include "base/text.h"

const char *table_next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end && end[1] ? end + 1 : NULL;
}

static bool skip_blanks(const char **cursor)
{
    *cursor += strspn(*cursor, " \t");
    return true;
}

const char *table_value(const char *text, const char *key)
{
    for (const char *line = text; line; line = table_next_line(line)) {
        if (text_starts_with(line, key)) {
            line += strlen(key);
            skip_blanks(&line);
            return line;
        }
    }
    return NULL;
}

static bool skip_text(const char **cursor, const char *text)
{
    if (!text_starts_with(*cursor, text))
        return false;
    *cursor += strlen(text);
    return skip_blanks(cursor);
}

static bool skip_words(const char **cursor, unsigned count)
{
    while (skip_blanks(cursor) && count--) {
        size_t length = strcspn(*cursor, " \t\n");
        if (!length)
            return false;
        *cursor += length;
    }
    return true;
}

bool file_lock_parse(const char *line, struct file_lock *lock)
{
    *lock = (struct file_lock){.end = UINT64_MAX};
    if (!skip_words(&line, 1))
        return false;
    lock->waiting = skip_text(&line, "->");
    if (skip_text(&line, "FLOCK"))
        lock->class = LOCK_CLASS_FLOCK;
    else if (skip_text(&line, "OFDLCK"))
        lock->class = LOCK_CLASS_OFD;
    else if (!skip_text(&line, "POSIX"))
        return false;
    if (!skip_words(&line, 1))
        return false;
    lock->exclusive = skip_text(&line, "WRITE");
    int64_t pid;
    uint64_t major, minor;
    if (!(lock->exclusive || skip_text(&line, "READ")) || !scan_signed(&line, &pid) ||
        pid != (pid_t)pid || !skip_blanks(&line) || !scan_hex(&line, &major) ||
        !skip_text(&line, ":") || !scan_hex(&line, &minor) || !skip_text(&line, ":") ||
        !scan_unsigned(&line, &lock->inode) || !skip_blanks(&line) ||
        !scan_unsigned(&line, &lock->start) || !skip_blanks(&line))
        return false;
    lock->pid = (pid_t)pid;
    lock->device = major << 32 | minor;
    return skip_text(&line, "EOF") || scan_unsigned(&line, &lock->end);
}

/* The kernel prints each 32 bits of the address as a number of this machine. */
static bool scan_endpoint(const char **cursor, struct endpoint *endpoint)
{
    enum { DIGITS = 8, WORDS = 4 };
    uint32_t words[WORDS] = {0, 0, htonl(0xffff), 0};
    size_t length = strcspn(*cursor, ":");
    if (length != DIGITS && length != DIGITS * WORDS)
        return false;
    for (size_t word = WORDS - length / DIGITS; word < WORDS; word++) {
        words[word] = 0;
        for (unsigned i = 0; i < DIGITS; i++) {
            int digit = hex_digit_value(*(*cursor)++);
            if (digit < 0)
                return false;
            words[word] = words[word] << 4 | (uint32_t)digit;
        }
    }
    uint64_t port;
    if (!skip_text(cursor, ":") || !scan_hex(cursor, &port) || port > UINT16_MAX)
        return false;
    memcpy(&endpoint->address, words, sizeof words);
    endpoint->port = (uint32_t)port;
    return skip_blanks(cursor);
}

bool inet_socket_parse(const char *line, struct inet_socket *socket)
{
    return skip_words(&line, 1) && scan_endpoint(&line, &socket->local) &&
           scan_endpoint(&line, &socket->remote) && scan_hex(&line, &socket->state) &&
           skip_blanks(&line) && scan_hex(&line, &socket->send_queue) && skip_text(&line, ":") &&
           scan_hex(&line, &socket->receive_queue) && skip_words(&line, 4) &&
           scan_unsigned(&line, &socket->inode);
}
