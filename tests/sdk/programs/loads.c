/* As torch_npu does, it links nothing and declares its own prototypes. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define CALL(result, name, types, ...) ((result(*) types)dlsym(library, #name))(__VA_ARGS__)

int main(void) {
    void *library = dlopen("libopapi.so", RTLD_LAZY), *executor;
    int64_t length = 1;
    uint64_t size;
    float *memory;
    if (!library || CALL(int, aclrtMalloc, (float **, size_t, int), &memory, 4, 0)) return 1;
    *memory = __builtin_inff();
    void *x = CALL(void *, aclCreateTensor,
                   (int64_t *, uint64_t, int, int64_t *, int64_t, int, int64_t *, uint64_t, void *),
                   &length, 1, 0, &length, 0, 2, &length, 1, memory);
    int status =
        CALL(int, aclnnInplaceNanToNumGetWorkspaceSize,
             (void *, float, float, float, uint64_t *, void **), x, 1, 2.5, 3, &size, &executor) ||
        CALL(int, aclnnInplaceNanToNum, (void *, uint64_t, void *, void *), 0, 0, executor, 0) ||
        CALL(int, aclrtSynchronizeStream, (void *), 0);
    printf("%g\n", *memory);
    return status || dlclose(library);
}
