/* Keeps Python's memory out of LeakSanitizer's reports, in programs that are built with that. */
#include <dlfcn.h>
#include <stdlib.h>

#include "shim.h"

/* These are null in other programs. */
EXPORT __attribute__((weak)) void __lsan_disable(void);
EXPORT __attribute__((weak)) void __lsan_enable(void);

void ignore_leaks(bool starts) {
    if (__lsan_disable) (starts ? __lsan_disable : __lsan_enable)();
}

static void *new_arena(void *context, size_t size) { return calloc(size, 1); }
static void free_arena(void *context, void *arena, size_t size) { free(arena); }

/* It follows no pointer that lies in a mapping, which is where Python would keep its objects. */
void show_arenas(void *python) {
    void *allocator[] = {NULL, new_arena, free_arena};
    void (*set)(void *) = dlsym(python, "PyObject_SetArenaAllocator");
    if (__lsan_disable && set) set(allocator);
}
