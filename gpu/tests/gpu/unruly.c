// A Vulkan driver that passes everything to the library REAL, but misbehaves as a pipeline's entry
// point tells it to. It logs each shader module to the file MODULES. It needs no Vulkan headers.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *(*Lookup)(void *, const char *);
struct Module { int type; void *next; uint32_t flags; size_t size; const char *code; };
struct Stage { int type; void *next; uint32_t flags, stage; uint64_t module; const char *name; };
struct Pipeline { int type; void *next; uint32_t flags; struct Stage stage; };

static Lookup device_lookup;
static int is_lost, is_lost_late;

static void *real(const char *name) { return dlsym(dlopen(REAL, RTLD_LAZY), name); }

static int create_module(void *device, struct Module *info, void *allocator, void *out) {
    FILE *log = getenv("MODULES") ? fopen(getenv("MODULES"), "a") : NULL;
    if (log) fwrite(info->code, 1, info->size, log), fclose(log);
    int (*next)(void *, void *, void *, void *) = device_lookup(device, "vkCreateShaderModule");
    return next(device, info, allocator, out);
}

static int create_pipelines(void *device, uint64_t cache, uint32_t count, struct Pipeline *info, void *allocator, void *out) {
    const char *order = info->stage.name;
    if (!strcmp(order, "crash")) printf("said on stdout, "), fprintf(stderr, "said on stderr"), abort();
    if (!strcmp(order, "quit")) exit(0);
    if (!strcmp(order, "hang")) for (puts("thinking");;) pause();
    if (!strcmp(order, "refuse")) return puts("too hard"), -13;
    if (!strcmp(order, "chatter")) for (int line = 0; line < 20000; line++) printf("line %d\xff%c\n", line, getchar());
    if (!strcmp(order, "leak")) memset(malloc(100 << 20), 1, 100 << 20);
    is_lost |= !strcmp(order, "lose");
    is_lost_late |= !strcmp(order, "lose_late");
    int (*next)(void *, uint64_t, uint32_t, void *, void *, void *) = device_lookup(device, "vkCreateComputePipelines");
    return next(device, cache, count, info, allocator, out);
}

static int (*real_submit)(void *, uint32_t, void *, uint64_t);
static int submit(void *queue, uint32_t count, void *infos, uint64_t fence) {
    return is_lost ? -4 : real_submit(queue, count, infos, fence);
}

static int wait_for_fences(void *device, uint32_t count, void *fences, uint32_t all, uint64_t timeout) {
    int (*next)(void *, uint32_t, void *, uint32_t, uint64_t) = device_lookup(device, "vkWaitForFences");
    return is_lost_late ? -4 : next(device, count, fences, all, timeout);
}

static int wait_for_semaphores(void *device, void *info, uint64_t timeout) {
    int (*next)(void *, void *, uint64_t) = device_lookup(device, "vkWaitSemaphores");
    return is_lost_late ? -4 : next(device, info, timeout);
}

static void *lookup(void *device, const char *name) {
    if (!strcmp(name, "vkCreateShaderModule")) return create_module;
    if (!strcmp(name, "vkCreateComputePipelines")) return create_pipelines;
    if (!strcmp(name, "vkQueueSubmit")) return real_submit = device_lookup(device, name), submit;
    if (!strcmp(name, "vkWaitForFences")) return wait_for_fences;
    if (!strcmp(name, "vkWaitSemaphores")) return wait_for_semaphores;
    return device_lookup(device, name);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *found = ((Lookup)real("vk_icdGetInstanceProcAddr"))(instance, name);
    if (found && !strcmp(name, "vkGetDeviceProcAddr")) return device_lookup = found, lookup;
    return found;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    Lookup next = real("vk_icdGetPhysicalDeviceProcAddr");
    return next ? next(instance, name) : NULL;
}
