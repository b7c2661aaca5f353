/* Classes: their names and fields. A class is the address of a Klass. */
#pragma once

#include "sampler/inspect/runtime/jvm/vm.h"

/* Each appends, and is false if there is no such thing at that address. */
bool jvm_append_symbol(struct jvm *vm, uint64_t symbol, struct buffer *out);
/* As in source code: java.util.HashMap$Node */
bool jvm_append_class_name(struct jvm *vm, uint64_t class, struct buffer *out);
/* UTF-16 code units, as UTF-8. */
void jvm_append_utf16(const uint16_t *units, size_t count, struct buffer *out);

/* The symbol at an index of a constant pool. */
uint64_t jvm_pool_symbol(struct jvm *vm, uint64_t pool, uint32_t index);
/* Whether the address is that of a class that is no array. */
bool jvm_is_instance_class(struct jvm *vm, uint64_t class);

/* The class, or the one of its superclasses, that has this name, written with slashes; else 0. */
uint64_t jvm_class_ancestor(struct jvm *vm, uint64_t class, const char *name);
/* The offset of a field that the class itself declares; 0 for none. */
uint32_t jvm_class_field(struct jvm *vm, uint64_t class, const char *name);
