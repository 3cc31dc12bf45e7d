/* Every way in which a program gets, shares and loses memory that kernels can reach. */
#include "watch/cuda/allocations.h"
#include "watch/cuda/calls.h"
#include "watch/cuda/examine.h"
#include "watch/cuda/gate.h"

/* The handles of physical memory that another process can reach. */
static address_list exported, imported;

static bool contains(const address_list *list, uint64_t value) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] == value) {
            return true;
        }
    }
    return false;
}

static void discard(address_list *list, uint64_t value) {
    for (size_t i = list->count; i-- > 0;) {
        if (list->items[i] == value) {
            list->items[i] = list->items[--list->count];
        }
    }
}

static void remove_block(size_t place) {
    follow_overwrite((span){blocks.items[place]->start, blocks.items[place]->bytes}, 0, 1);
    memory_remove(place);
}

static void remove_range(uint64_t start, uint64_t bytes) {
    size_t place = memory_place(start);
    while (place < blocks.count && blocks.items[place]->start < start + bytes) {
        remove_block(place);
    }
}

void allocation_made(block made) {
    if (made.start != 0 && made.bytes != 0) {
        remove_range(made.start, made.bytes);
        memory_add(made);
    }
}

void allocation_freed(uint64_t address) {
    remove_range(address, 1);
}

static void add_in_context(uint64_t start, uint64_t bytes, memory_kind kind) {
    const gpu *g = gpu_current();
    if (g != NULL) {
        allocation_made((block){start, bytes, kind, g->context, g->device});
    }
}

/* From now on it is never restored, and what varies in it has reached somebody. */
static void change_kind(block *b, memory_kind kind) {
    if (b != NULL && b->kind != kind) {
        follow_read((span){b->start, b->bytes});
        memory_set_owner(b, NULL);
        b->kind = kind;
    }
}

/* The program must get all the memory that it would have got without us. */
static void make_way(uint64_t bytes) {
    gpu *g = gpu_current();
    if (g == NULL || !slots_in_the_way(g, bytes)) {
        return;
    }
    follow_leave_device(g);
    for (size_t i = 0; i < blocks.count; i++) {
        block *b = blocks.items[i];
        for (size_t p = 0; b->owner == g && p < page_count(b); p++) {
            if (slot_is_on_device(g, b->pages[p].saved.from.address)) {
                contents_drop(g, &b->pages[p].saved);
            }
        }
    }
    slots_release(g);
}

static void after_get_info(const call *c) {
    const cuMemGetInfo_v2_params *p = c->parameters;
    const gpu *g = gpu_current();
    if (g != NULL && p->free != NULL) {
        *p->free += g->device_bytes;
    }
}

/* ---- Plain, managed and pinned memory ---- */

/* Every call that this serves begins with an address to fill in, and a size. */
static void before_alloc(const call *c) {
    make_way(((const cuMemAlloc_v2_params *)c->parameters)->bytesize);
}

static void after_alloc(const call *c) {
    const cuMemAlloc_v2_params *p = c->parameters;
    add_in_context(*p->dptr, p->bytesize, MEMORY_DEVICE);
}

static void before_alloc_pitch(const call *c) {
    const cuMemAllocPitch_v2_params *p = c->parameters;
    make_way((p->WidthInBytes + 512) * p->Height);
}

static void after_alloc_pitch(const call *c) {
    const cuMemAllocPitch_v2_params *p = c->parameters;
    add_in_context(*p->dptr, *p->pPitch * p->Height, MEMORY_DEVICE);
}

static void after_alloc_managed(const call *c) {
    const cuMemAllocManaged_params *p = c->parameters;
    add_in_context(*p->dptr, p->bytesize, MEMORY_MANAGED);
}

/* The address by which kernels know pinned memory is not always the host's. */
static uint64_t seen_from_device(const void *host) {
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr address = 0;
    driver.cuPointerGetAttributes(1, &asked, (void *[]){&address}, (CUdeviceptr)host);
    return address;
}

static void after_alloc_host(const call *c) {
    const cuMemAllocHost_v2_params *p = c->parameters;
    add_in_context(seen_from_device(*p->pp), p->bytesize, MEMORY_HOST);
}

static void after_register(const call *c) {
    const cuMemHostRegister_v2_params *p = c->parameters;
    memory_kind kind = p->Flags & CU_MEMHOSTREGISTER_IOMEMORY    ? MEMORY_FOREIGN
                       : p->Flags & CU_MEMHOSTREGISTER_READ_ONLY ? MEMORY_CLOSED
                                                                 : MEMORY_HOST;
    add_in_context(seen_from_device(p->p), p->bytesize, kind);
}

static void before_free(const call *c) {
    allocation_freed(((const cuMemFree_v2_params *)c->parameters)->dptr);
}

static void before_free_host(const call *c) {
    allocation_freed(seen_from_device(((const cuMemFreeHost_params *)c->parameters)->p));
}

/* ---- Pools. What a captured stream allocates or frees belongs to its graph. ---- */

static void add_from_pool(const call *c, CUstream stream, uint64_t start, uint64_t bytes) {
    block described;
    if (!is_captured(stream, c->per_thread, NULL) && memory_describe(start, &described)) {
        allocation_made((block){start, bytes, described.kind, NULL, described.device});
    }
}

static void after_alloc_async(const call *c) {
    const cuMemAllocAsync_params *p = c->parameters;
    add_from_pool(c, p->hStream, *p->dptr, p->bytesize);
}

static void after_alloc_from_pool(const call *c) {
    const cuMemAllocFromPoolAsync_params *p = c->parameters;
    add_from_pool(c, p->hStream, *p->dptr, p->bytesize);
}

static void before_free_async(const call *c) {
    const cuMemFreeAsync_params *p = c->parameters;
    if (!is_captured(p->hStream, c->per_thread, NULL)) {
        allocation_freed(p->dptr);
    }
}

/* ---- Mapped memory ---- */

static void before_create(const call *c) {
    make_way(((const cuMemCreate_params *)c->parameters)->size);
}

static void after_create(const call *c) {
    const cuMemCreate_params *p = c->parameters;
    discard(&exported, *p->handle);
    discard(&imported, *p->handle);
}

static void after_map(const call *c) {
    const cuMemMap_params *p = c->parameters;
    CUmemAllocationProp kind = {0};
    bool own = !contains(&imported, p->handle) &&
               driver.cuMemGetAllocationPropertiesFromHandle(&kind, p->handle) == CUDA_SUCCESS;
    CUdevice device = kind.location.type == CU_MEM_LOCATION_TYPE_DEVICE ? kind.location.id : -1;
    allocation_made(
        (block){p->ptr, p->size, own ? MEMORY_CLOSED : MEMORY_FOREIGN, NULL, device, p->handle});
}

static void set_access(block *b, const CUmemAccessDesc *access) {
    bool on_host = b->device < 0;
    if (b->kind == MEMORY_FOREIGN || access->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
        return;
    }
    if (!on_host && access->location.id != b->device) {
        return;
    }
    change_kind(b, access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? MEMORY_CLOSED
                   : contains(&exported, b->handle)                    ? MEMORY_EXPORTED
                   : on_host                                           ? MEMORY_HOST
                                                                       : MEMORY_DEVICE);
}

static void after_set_access(const call *c) {
    const cuMemSetAccess_params *p = c->parameters;
    for (size_t i = memory_place(p->ptr);
         i < blocks.count && blocks.items[i]->start < p->ptr + p->size; i++) {
        for (size_t a = 0; a < p->count; a++) {
            set_access(blocks.items[i], &p->desc[a]);
        }
    }
}

static void before_unmap(const call *c) {
    const cuMemUnmap_params *p = c->parameters;
    remove_range(p->ptr, p->size);
}

/* ---- Sharing ---- */

static void after_export_handle(const call *c) {
    const cuMemExportToShareableHandle_params *p = c->parameters;
    APPEND(exported, p->handle);
    for (size_t i = 0; i < blocks.count; i++) {
        if (blocks.items[i]->handle == p->handle && blocks.items[i]->kind != MEMORY_CLOSED) {
            change_kind(blocks.items[i], MEMORY_EXPORTED);
        }
    }
}

/* Both calls that this serves begin with the handle that they make. */
static void after_import_handle(const call *c) {
    APPEND(imported, *((const cuMemImportFromShareableHandle_params *)c->parameters)->handle);
}

/* Both calls that this serves have the address second. */
static void after_export_pointer(const call *c) {
    change_kind(memory_at(((const cuIpcGetMemHandle_params *)c->parameters)->dptr),
                MEMORY_EXPORTED);
}

/* Every call that this serves begins with the address that it gives. */
static void after_import_pointer(const call *c) {
    uint64_t start = **(CUdeviceptr *const *)c->parameters;
    block described;
    if (memory_describe(start, &described)) {
        add_in_context(start, described.start + described.bytes - start, MEMORY_FOREIGN);
    }
}

/* ---- Variables, surfaces, modules and contexts ---- */

static void after_module_variable(const call *c) {
    const cuModuleGetGlobal_v2_params *p = c->parameters;
    CUdeviceptr address;
    size_t bytes;
    if (driver.cuModuleGetGlobal(&address, &bytes, p->hmod, p->name) == CUDA_SUCCESS) {
        add_variable((span){address, bytes}, p->hmod, NULL);
    }
}

static void after_library_variable(const call *c) {
    const cuLibraryGetGlobal_params *p = c->parameters;
    if (p->dptr != NULL && p->bytes != NULL) {
        add_variable((span){*p->dptr, *p->bytes}, NULL, p->library);
    }
}

static void before_module_unload(const call *c) {
    CUmodule module = ((const cuModuleUnload_params *)c->parameters)->hmod;
    for (size_t i = blocks.count; module != NULL && i-- > 0;) {
        if (blocks.items[i]->module == module) {
            remove_block(i);
        }
    }
    kernels_forget();
}

/* We do not know which modules are the library's. The others' variables are found again. */
static void before_library_unload(const call *c) {
    CUlibrary library = ((const cuLibraryUnload_params *)c->parameters)->library;
    for (size_t i = blocks.count; library != NULL && i-- > 0;) {
        const block *b = blocks.items[i];
        if (b->module != NULL || b->library == library) {
            follow_lose(NULL, &(address_list){(uint64_t[]){b->start}, 1, 1});
            remove_block(i);
        }
    }
    kernels_forget();
}

static void after_surface_create(const call *c) {
    APPEND(surfaces, *((const cuSurfObjectCreate_params *)c->parameters)->pSurfObject);
}

static void after_surface_destroy(const call *c) {
    discard(&surfaces, ((const cuSurfObjectDestroy_params *)c->parameters)->surfObject);
}

/* An array's size depends on its format, so any array is taken for a large one. */
static void before_array_create(const call *c) {
    (void)c;
    make_way(1ULL << 32);
}

void context_ends(CUcontext context) {
    gpu *g = gpu_of(context);
    follow_finish(g);
    for (size_t i = blocks.count; i-- > 0;) {
        if (blocks.items[i]->context == context) {
            remove_block(i);
        } else if (blocks.items[i]->owner == g) {
            memory_set_owner(blocks.items[i], NULL);
        }
    }
    if (g != NULL) {
        gpu_forget(g);
    }
    kernels_forget();
}

const handler memory_handlers[] = {
    {CALL(cuMemGetInfo_v2), NULL, after_get_info},
    {CALL(cuMemAlloc_v2), before_alloc, after_alloc},
    {CALL(cuMemAllocPitch_v2), before_alloc_pitch, after_alloc_pitch},
    {CALL(cuMemAllocManaged), NULL, after_alloc_managed},
    {CALL(cuMemAllocHost_v2), NULL, after_alloc_host},
    {CALL(cuMemHostAlloc), NULL, after_alloc_host},
    {CALL(cuMemHostRegister_v2), NULL, after_register},
    {CALL(cuMemFree_v2), before_free},
    {CALL(cuMemFreeHost), before_free_host},
    {CALL(cuMemHostUnregister), before_free_host},
    {STREAM_CALL(cuMemAllocAsync), before_alloc, after_alloc_async},
    {STREAM_CALL(cuMemAllocFromPoolAsync), before_alloc, after_alloc_from_pool},
    {STREAM_CALL(cuMemFreeAsync), before_free_async},
    {CALL(cuMemCreate), before_create, after_create},
    {CALL(cuMemMap), NULL, after_map},
    {CALL(cuMemSetAccess), NULL, after_set_access},
    {CALL(cuMemUnmap), before_unmap},
    {CALL(cuMemExportToShareableHandle), NULL, after_export_handle},
    {CALL(cuMemImportFromShareableHandle), NULL, after_import_handle},
    {CALL(cuMulticastCreate), NULL, after_import_handle},
    {CALL(cuIpcGetMemHandle), NULL, after_export_pointer},
    {CALL(cuMemPoolExportPointer), NULL, after_export_pointer},
    {CALL(cuIpcOpenMemHandle_v2), NULL, after_import_pointer},
    {CALL(cuMemPoolImportPointer), NULL, after_import_pointer},
    {CALL(cuExternalMemoryGetMappedBuffer), NULL, after_import_pointer},
    {CALL(cuIpcCloseMemHandle), before_free},
    {CALL(cuModuleGetGlobal_v2), NULL, after_module_variable},
    {CALL(cuLibraryGetGlobal), NULL, after_library_variable},
    {CALL(cuLibraryGetManaged), NULL, after_library_variable},
    {CALL(cuModuleUnload), before_module_unload},
    {CALL(cuLibraryUnload), before_library_unload},
    {CALL(cuSurfObjectCreate), NULL, after_surface_create},
    {CALL(cuSurfObjectDestroy), NULL, after_surface_destroy},
    {CALL(cuArrayCreate_v2), before_array_create},
    {CALL(cuArray3DCreate_v2), before_array_create},
    {CALL(cuMipmappedArrayCreate), before_array_create},
    /* These may end a context, so they wait at the gate. */
    {CALL(cuCtxDestroy_v2)},
    {CALL(cuDevicePrimaryCtxRelease)},
    {CALL(cuDevicePrimaryCtxRelease_v2)},
    {CALL(cuDevicePrimaryCtxReset)},
    {CALL(cuDevicePrimaryCtxReset_v2)},
    {0},
};
