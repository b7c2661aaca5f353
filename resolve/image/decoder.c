#include "resolve/image/decoder.h"

#include "base/memory.h"
#include "resolve/image/processor.h"

struct decoder {
    const struct processor *processor;
    csh handle;
    cs_insn *decoded;
};

struct decoder *decoder_create(unsigned elf_machine)
{
    const struct processor *processor = processor_for(elf_machine);
    csh handle;
    if (!processor || cs_open(processor->architecture, processor->mode, &handle) != CS_ERR_OK)
        return NULL;
    cs_option(handle, CS_OPT_SYNTAX, processor->syntax);
    cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
    struct decoder *decoder = mem_alloc(sizeof *decoder);
    *decoder = (struct decoder){processor, handle, cs_malloc(handle)};
    if (!decoder->decoded)
        mem_exhausted();
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    cs_free(decoder->decoded, 1);
    cs_close(&decoder->handle);
    free(decoder);
}

static void copy_text(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

static void show_as_bytes(const uint8_t *code, struct instruction *instruction)
{
    copy_text(instruction->mnemonic, sizeof instruction->mnemonic, ".byte");
    size_t length = 0;
    for (unsigned i = 0; i < instruction->size; i++)
        length +=
            (size_t)snprintf(instruction->operands + length, sizeof instruction->operands - length,
                             "%s0x%02x", i ? ", " : "", code[i]);
}

void decoder_decode(struct decoder *decoder, const uint8_t *code, size_t size, uint64_t address,
                    struct instruction *instruction)
{
    const struct processor *processor = decoder->processor;
    struct cursor bytes = {.next = code,
                           .left = size < INSTRUCTION_SIZE_LIMIT ? size : INSTRUCTION_SIZE_LIMIT};
    struct cursor rest = bytes;
    *instruction = (struct instruction){.address = address, .size = 1, .kind = INSTRUCTION_UNKNOWN};
    bool known =
        cs_disasm_iter(decoder->handle, &rest.next, &rest.left, &address, decoder->decoded);
    if (known)
        instruction->size = decoder->decoded->size;
    if (!processor->supplement(processor, bytes, !known, instruction) && known) {
        processor->classify(processor, decoder->decoded, instruction);
        copy_text(instruction->mnemonic, sizeof instruction->mnemonic, decoder->decoded->mnemonic);
        copy_text(instruction->operands, sizeof instruction->operands, decoder->decoded->op_str);
    }
    if (instruction->kind == INSTRUCTION_UNKNOWN)
        show_as_bytes(code, instruction);
}

uint64_t decoder_stub_slot(const struct decoder *decoder, const uint8_t *code, size_t size,
                           uint64_t address)
{
    struct cursor stub = {.next = code, .left = size};
    return decoder->processor->plt_slot(decoder->processor, stub, address, 0);
}

bool decoder_call_before(struct decoder *decoder, const uint8_t *code, size_t size,
                         uint64_t return_address, struct instruction *call)
{
    for (const uint8_t *length = decoder->processor->call_sizes; *length; length++) {
        if (*length > size)
            continue;
        struct cursor bytes = {.next = code + size - *length, .left = *length};
        if (!decoder->processor->may_be_call(decoder->processor, bytes))
            continue;
        decoder_decode(decoder, bytes.next, bytes.left, return_address - *length, call);
        if (call->kind == INSTRUCTION_CALL && call->size == *length)
            return true;
    }
    return false;
}

bool decoder_call_in_function(struct decoder *decoder, const uint8_t *code, size_t size,
                              uint64_t return_address, struct instruction *call)
{
    if (!decoder_call_before(decoder, code, size, return_address, call))
        return false;
    for (size_t done = 0; done < size; done += call->size)
        decoder_decode(decoder, code + done, size - done, return_address - (size - done), call);
    return call->kind == INSTRUCTION_CALL;
}
