/* Where HotSpot keeps things, from the tables that it exports for debuggers (gHotSpotVMStructs). */
#pragma once

#include "sampler/inspect/runtime/jvm/memory.h"

/* The value of what a version lacks. Added to a pointer, it gives an address that reads as 0. */
#define JVM_ABSENT (UINT64_C(1) << 63)

/* Each is an offset, the address of a static field, a constant or, for a type, its size. A row has
 * its names in the various versions. NEED marks those that every version has. */
#define JVM_LAYOUT(NEED, MAY)                                                                     \
    NEED(release, "Abstract_VM_Version::_s_vm_release")                                           \
    NEED(major_version, "Abstract_VM_Version::_vm_major_version")                                 \
    NEED(flags, "JVMFlag::flags", "Flag::flags")                                                  \
    NEED(flag_count, "JVMFlag::numFlags", "Flag::numFlags")                                       \
    NEED(flag_size, "JVMFlag", "Flag")                                                            \
    NEED(flag_name, "JVMFlag::_name", "Flag::_name")                                              \
    NEED(flag_address, "JVMFlag::_addr", "Flag::_addr")                                           \
                                                                                                  \
    MAY(thread_list, "ThreadsSMRSupport::_java_thread_list")                                      \
    MAY(thread_list_length, "ThreadsList::_length")                                               \
    MAY(thread_list_items, "ThreadsList::_threads")                                               \
    MAY(first_thread, "Threads::_thread_list")                                                    \
    MAY(thread_next, "JavaThread::_next")                                                         \
    NEED(thread_object, "JavaThread::_threadObj")                                                 \
    MAY(thread_virtual, "JavaThread::_vthread")                                                   \
    NEED(thread_anchor, "JavaThread::_anchor")                                                    \
    NEED(thread_state, "JavaThread::_thread_state")                                               \
    NEED(thread_stack_base, "JavaThread::_stack_base", "Thread::_stack_base")                     \
    NEED(thread_stack_size, "JavaThread::_stack_size", "Thread::_stack_size")                     \
    NEED(thread_os, "JavaThread::_osthread", "Thread::_osthread")                                 \
    NEED(thread_pending_monitor, "JavaThread::_current_pending_monitor",                          \
         "Thread::_current_pending_monitor")                                                      \
    NEED(thread_waiting_monitor, "JavaThread::_current_waiting_monitor",                          \
         "Thread::_current_waiting_monitor")                                                      \
    MAY(thread_owner_id, "JavaThread::_monitor_owner_id")                                         \
    MAY(thread_lock_stack, "JavaThread::_lock_stack")                                             \
    MAY(lock_stack_top, "LockStack::_top")                                                        \
    MAY(lock_stack_base, "LockStack::_base[0]")                                                   \
    NEED(os_thread_id, "OSThread::_thread_id")                                                    \
    NEED(anchor_sp, "JavaFrameAnchor::_last_Java_sp")                                             \
    NEED(anchor_pc, "JavaFrameAnchor::_last_Java_pc")                                             \
    NEED(anchor_fp, "JavaFrameAnchor::_last_Java_fp")                                             \
    NEED(call_wrapper_anchor, "JavaCallWrapper::_anchor")                                         \
    NEED(call_stub_return, "StubRoutines::_call_stub_return_address")                             \
    MAY(upcall_frame_data, "UpcallStub::_frame_data_offset")                                      \
    MAY(upcall_anchor, "UpcallStub::FrameData::jfa")                                              \
    NEED(monitor_object, "ObjectMonitor::_object")                                                \
    NEED(monitor_owner, "ObjectMonitor::_owner")                                                  \
    MAY(monitor_stack_locker, "ObjectMonitor::_stack_locker")                                     \
                                                                                                  \
    MAY(code_heaps, "CodeCache::_heaps")                                                          \
    MAY(code_heap, "CodeCache::_heap")                                                            \
    NEED(growable_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                \
    NEED(growable_items, "GrowableArray<int>::_data")                                             \
    NEED(heap_memory, "CodeHeap::_memory")                                                        \
    NEED(heap_segment_map, "CodeHeap::_segmap")                                                   \
    NEED(heap_segment_shift, "CodeHeap::_log2_segment_size")                                      \
    NEED(space_low, "VirtualSpace::_low_boundary")                                                \
    NEED(space_high, "VirtualSpace::_high_boundary")                                              \
    NEED(block_size, "HeapBlock")                                                                 \
    NEED(block_used, "HeapBlock::Header::_used")                                                  \
    NEED(blob_name, "CodeBlob::_name")                                                            \
    NEED(blob_size, "CodeBlob::_size")                                                            \
    NEED(blob_frame_size, "CodeBlob::_frame_size")                                                \
    MAY(blob_code_begin, "CodeBlob::_code_begin")                                                 \
    MAY(blob_code_offset, "CodeBlob::_code_offset")                                               \
    MAY(blob_mutable_data, "CodeBlob::_mutable_data")                                             \
    MAY(blob_relocation_size, "CodeBlob::_relocation_size")                                       \
    NEED(nmethod_method, "nmethod::_method", "CompiledMethod::_method")                           \
    NEED(nmethod_compile_id, "nmethod::_compile_id")                                              \
    NEED(nmethod_osr_entry, "nmethod::_osr_entry_point")                                          \
    MAY(nmethod_entry, "nmethod::_verified_entry_point")                                          \
    MAY(nmethod_entry_offset, "nmethod::_verified_entry_offset")                                  \
    NEED(nmethod_original_pc, "nmethod::_orig_pc_offset")                                         \
    MAY(nmethod_deopt, "CompiledMethod::_deopt_handler_begin")                                    \
    MAY(nmethod_deopt_handle, "CompiledMethod::_deopt_mh_handler_begin")                          \
    MAY(nmethod_deopt_offset, "nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset")    \
    MAY(nmethod_deopt_handle_offset, "nmethod::_deopt_mh_handler_offset",                         \
        "nmethod::_deoptimize_mh_offset")                                                         \
    NEED(nmethod_points, "nmethod::_scopes_pcs_offset")                                           \
    MAY(nmethod_dependencies, "nmethod::_dependencies_offset")                                    \
    MAY(nmethod_scopes, "CompiledMethod::_scopes_data_begin")                                     \
    MAY(nmethod_scopes_offset, "nmethod::_scopes_data_offset")                                    \
    MAY(nmethod_metadata, "nmethod::_metadata_offset")                                            \
    MAY(nmethod_immutable_data, "nmethod::_immutable_data")                                       \
    NEED(point_size, "PcDesc")                                                                    \
    NEED(point_pc, "PcDesc::_pc_offset")                                                          \
    NEED(point_scope, "PcDesc::_scope_decode_offset")                                             \
    NEED(interpreter, "AbstractInterpreter::_code")                                               \
    NEED(queue_buffer, "StubQueue::_stub_buffer")                                                 \
    NEED(queue_end, "StubQueue::_queue_end")                                                      \
    NEED(codelet_size, "InterpreterCodelet::_size")                                               \
    NEED(codelet_description, "InterpreterCodelet::_description")                                 \
                                                                                                  \
    NEED(method_constant, "Method::_constMethod")                                                 \
    NEED(constant_size, "ConstMethod")                                                            \
    NEED(constant_words, "ConstMethod::_constMethod_size")                                        \
    NEED(constant_pool, "ConstMethod::_constants")                                                \
    NEED(constant_flags, "ConstMethod::_flags", "ConstMethod::_flags._flags")                     \
    NEED(constant_has_lines, "ConstMethod::_has_linenumber_table",                                \
         "ConstMethodFlags::_misc_has_linenumber_table")                                          \
    NEED(constant_code_size, "ConstMethod::_code_size")                                           \
    NEED(constant_name, "ConstMethod::_name_index")                                               \
    NEED(pool_size, "ConstantPool")                                                               \
    NEED(pool_class, "ConstantPool::_pool_holder")                                                \
    MAY(pool_source_file, "ConstantPool::_source_file_name_index")                                \
    NEED(symbol_length, "Symbol::_length")                                                        \
    NEED(symbol_body, "Symbol::_body")                                                            \
    NEED(class_size, "InstanceKlass")                                                             \
    NEED(class_name, "Klass::_name")                                                              \
    NEED(class_super, "Klass::_super")                                                            \
    NEED(class_mirror, "Klass::_java_mirror")                                                     \
    NEED(class_loader_data, "Klass::_class_loader_data", "InstanceKlass::_class_loader_data")     \
    NEED(loader_object, "ClassLoaderData::_class_loader")                                         \
    NEED(class_layout, "Klass::_layout_helper")                                                   \
    NEED(class_pool, "InstanceKlass::_constants")                                                 \
    MAY(class_source_file, "InstanceKlass::_source_file_name_index")                              \
    MAY(class_fields, "InstanceKlass::_fields")                                                   \
    MAY(class_field_count, "InstanceKlass::_java_fields_count")                                   \
    MAY(class_field_stream, "InstanceKlass::_fieldinfo_stream")                                   \
    NEED(class_state, "InstanceKlass::_init_state")                                               \
    NEED(class_initialiser, "InstanceKlass::_init_thread")                                        \
    NEED(being_initialised, "InstanceKlass::being_initialized")                                   \
    MAY(thread_class_slot, "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]") \
    NEED(mirror_class, "java_lang_Class::_klass_offset")                                          \
                                                                                                  \
    NEED(collected_heap, "Universe::_collectedHeap")                                              \
    NEED(collections, "CollectedHeap::_total_collections")                                        \
    NEED(oop_base, "Universe::_narrow_oop._base", "CompressedOops::_narrow_oop._base",            \
         "CompressedOops::_base")                                                                 \
    NEED(oop_shift, "Universe::_narrow_oop._shift", "CompressedOops::_narrow_oop._shift",         \
         "CompressedOops::_shift")                                                                \
    NEED(class_base, "Universe::_narrow_klass._base",                                             \
         "CompressedKlassPointers::_narrow_klass._base", "CompressedKlassPointers::_base")        \
    NEED(class_shift, "Universe::_narrow_klass._shift",                                           \
         "CompressedKlassPointers::_narrow_klass._shift", "CompressedKlassPointers::_shift")      \
    MAY(mark_class_shift, "markWord::klass_shift")                                                \
                                                                                                  \
    MAY(z_page_table, "ZHeap::_pagetable")                                                        \
    MAY(z_page_range, "ZPage::_virtual")                                                          \
    MAY(z_page_forwarding, "ZPage::_forwarding")                                                  \
    MAY(z_globals, "ZGlobalsForVMStructs::_instance_p")                                           \
    MAY(z_offset_mask, "ZGlobalsForVMStructs::_ZAddressOffsetMask")                               \
    MAY(z_load_good_mask, "ZGlobalsForVMStructs::_ZPointerLoadGoodMask")                          \
    MAY(z_range_size, "ZVirtualMemory::_size")                                                    \
    MAY(z_forwarding_size, "ZForwarding")                                                         \
    /* Where there are two ZGCs, the one with no generations is X. */                             \
    MAY(x_globals, "XGlobalsForVMStructs::_instance_p", "ZGlobalsForVMStructs::_instance_p")      \
    MAY(x_offset_mask, "XGlobalsForVMStructs::_XAddressOffsetMask",                               \
        "ZGlobalsForVMStructs::_ZAddressOffsetMask")                                              \
    MAY(x_good_mask, "XGlobalsForVMStructs::_XAddressGoodMask",                                   \
        "ZGlobalsForVMStructs::_ZAddressGoodMask")                                                \
    MAY(x_heap, "XCollectedHeap::_heap", "ZCollectedHeap::_heap")                                 \
    MAY(x_forwarding_table, "XHeap::_forwarding_table", "ZHeap::_forwarding_table")               \
    MAY(x_forwarding_size, "XForwarding", "ZForwarding")

#define JVM_LAYOUT_MEMBER(member, ...) uint64_t member;

struct jvm_layout {
    JVM_LAYOUT(JVM_LAYOUT_MEMBER, JVM_LAYOUT_MEMBER)
};

static inline bool jvm_has(uint64_t layout_value)
{
    return layout_value != JVM_ABSENT;
}

/* The addresses of the exported variables that describe one table. */
struct jvm_table_symbols {
    uint64_t entries, stride, type_name, name, is_static, value, address;
};

struct jvm_tables {
    struct jvm_table_symbols fields, types, constants, long_constants;
};

/* Returns NULL, or the name of something that is needed and missing. */
const char *jvm_layout_read(struct jvm_memory *memory, const struct jvm_tables *tables,
                            struct jvm_layout *layout);
