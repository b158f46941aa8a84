#include <thread>

#include "expect.h"

int main() {
    aclrtStream stream;
    OK(aclInit(nullptr) || aclrtCreateStream(&stream));
    check_cos(stream);
    OK(aclrtLaunchHostFunc(stream, [](void *) {}, nullptr) || aclrtSynchronizeStream(stream));
    void *memory = uploaded("abc", 4);
    int64_t *shape;
    uint64_t rank;
    OK(aclGetViewShape(vector(memory, 1, ACL_FLOAT), &shape, &rank));
    delete[] shape;
    std::thread([] { check_cos(nullptr), *(char *)malloc(77) = 0; }).join();
}
