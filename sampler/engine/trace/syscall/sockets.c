/* Socket addresses, messages and options. */
#include "sampler/engine/trace/syscall/arguments.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stddef.h>
#include <sys/un.h>

union socket_address {
    struct sockaddr_storage any;
    struct sockaddr_un local;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void append_local_path(const struct sockaddr_un *address, size_t size, struct buffer *out)
{
    if (size > sizeof *address)
        size = sizeof *address;
    size_t length = size - offsetof(struct sockaddr_un, sun_path);
    const char *path = address->sun_path;
    if (length == 0)
        return;
    buffer_append_string(out, path[0] ? ", sun_path=" : ", sun_path=@");
    if (path[0])
        argument_append_quoted(path, strnlen(path, length), out);
    else
        argument_append_quoted(path + 1, length - 1, out);
}

static void append_address(const struct argument *argument, uint64_t pointer, size_t size)
{
    union socket_address address = {0};
    struct argument whole = *argument;
    whole.value = pointer;
    if (size > sizeof address)
        size = sizeof address;
    if (size < sizeof(sa_family_t)) {
        argument_format_pointer(&whole);
        return;
    }
    if (!argument_fetch(&whole, &address, size))
        return;

    struct buffer *out = argument->out;
    char host[INET6_ADDRSTRLEN];
    buffer_append_string(out, "{sa_family=");
    constant_format("family", address.any.ss_family, out);
    if (address.any.ss_family == AF_UNIX)
        append_local_path(&address.local, size, out);
    else if (address.any.ss_family == AF_INET)
        buffer_printf(out, ", sin_port=htons(%u), sin_addr=inet_addr(\"%s\")",
                      ntohs(address.v4.sin_port),
                      inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host));
    else if (address.any.ss_family == AF_INET6)
        buffer_printf(out, ", sin6_port=htons(%u), sin6_addr=\"%s\"", ntohs(address.v6.sin6_port),
                      inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host));
    buffer_append_char(out, '}');
}

static void format_address(const struct argument *argument)
{
    append_address(argument, argument->value, (uint32_t)argument->values[argument->index + 1]);
}

static void format_address_out(const struct argument *argument)
{
    uint32_t size;
    if (!argument_read(argument, argument->values[argument->index + 1], &size, sizeof size))
        size = 0;
    append_address(argument, argument->value, size);
}

static void format_message(const struct argument *argument)
{
    enum { NAME, NAME_SIZE, VECTORS, VECTOR_COUNT, CONTROL, CONTROL_SIZE, FIELD_COUNT };
    uint64_t header[FIELD_COUNT];
    if (!argument_read_words(argument, argument->value, header, FIELD_COUNT)) {
        argument_format_pointer(argument);
        return;
    }
    buffer_append_string(argument->out, "{msg_name=");
    append_address(argument, header[NAME], (uint32_t)header[NAME_SIZE]);
    buffer_append_string(argument->out, ", msg_iov=");
    argument_append_vectors(argument, header[VECTORS], header[VECTOR_COUNT],
                            (uint64_t)argument->result);
    buffer_printf(argument->out, ", msg_controllen=%" PRIu64 "}", header[CONTROL_SIZE]);
}

static void format_option(const struct argument *argument)
{
    if ((int)argument->values[argument->index - 1] == SOL_SOCKET)
        constant_format("socket_option", (uint32_t)argument->value, argument->out);
    else
        buffer_append_decimal(argument->out, (int)argument->value);
}

const struct argument_type socket_argument_types[] = {
    {"address", format_address, .form = COPY_ADDRESS},
    {"address_out", format_address_out, .is_output = true, .form = COPY_WRITTEN_ADDRESS},
    {"message", format_message, .form = COPY_MESSAGE},
    {"message_out", format_message, .is_output = true, .form = COPY_MESSAGE},
    {"option", format_option, .form = COPY_NOTHING},
    {0},
};
