/* The costs of calls from C. Usage: from_c MEASURE [COUNT]. It prints one number. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_cos.h"

#define LENGTH 32
#define PLACES 50000 /* more than the library remembers */

static aclrtStream stream;
static float *memory;
static aclTensor *x, *out;
static long calls;

static void check(int status) {
    if (!status) return;
    fprintf(stderr, "status %d: %s\n", status, aclGetRecentErrMsg());
    exit(1);
}

static aclTensor *tensor(long place) {
    int64_t shape[] = {2, 2, LENGTH / 4}, strides[] = {LENGTH / 2, LENGTH / 4, 1}, storage = LENGTH;
    return aclCreateTensor(shape, 3, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, &storage, 1,
                           memory + place * LENGTH);
}

static void descriptor(void) { check(aclDestroyTensor(tensor(calls++ % PLACES))); }

static void phases(void) {
    uint64_t size;
    aclOpExecutor *executor;
    check(aclnnCosGetWorkspaceSize(x, out, &size, &executor));
    check(aclnnCos(NULL, size, executor, stream));
    check(aclrtSynchronizeStream(stream));
}

/* What llama.cpp does for each operator. */
static void multiply(long place) {
    aclTensor *a = tensor(place), *b = tensor(place + 1), *c = tensor(place + 2);
    uint64_t size;
    aclOpExecutor *executor;
    check(aclnnMulGetWorkspaceSize(a, b, c, &size, &executor));
    check(aclnnMul(NULL, size, executor, stream));
    check(aclDestroyTensor(a) || aclDestroyTensor(b) || aclDestroyTensor(c));
}

static void seen(void) { multiply(3 * (calls++ % 100)); }
static void unseen(void) { multiply(3 * (calls++ % (PLACES / 3))); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void repeat(void (*work)(void), long count) {
    while (count--) work();
}

static double best_seconds(void (*work)(void), long rounds) {
    double best = 1e9;
    repeat(work, 200);
    while (rounds--) {
        double start = now();
        repeat(work, 2000);
        double each = (now() - start) / 2000;
        if (each < best) best = each;
    }
    return best;
}

static double resident_bytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
    fclose(file);
    return (double)pages * sysconf(_SC_PAGESIZE);
}

/* The caches fill first. */
static double leaked_bytes(long count) {
    repeat(unseen, PLACES);
    double before = resident_bytes();
    repeat(unseen, count / 8);
    repeat(seen, count - count / 8);
    return resident_bytes() - before;
}

int main(int argc, char **argv) {
    const char *measure = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? atol(argv[2]) : 1;
    size_t bytes = sizeof *memory * LENGTH * PLACES;
    check(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    check(aclrtMalloc((void **)&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMemset(memory, bytes, 0, bytes));
    x = tensor(0), out = tensor(1);
    phases();

    if (!strcmp(measure, "start")) _exit(0); /* as the peer does */
    if (!strcmp(measure, "leak")) return printf("%g\n", leaked_bytes(count)) < 0;
    const char *names[] = {"descriptor", "phases", "seen", "unseen"};
    void (*works[])(void) = {descriptor, phases, seen, unseen};
    for (int k = 0; k < 4; k++)
        if (!strcmp(measure, names[k])) return printf("%g\n", best_seconds(works[k], count)) < 0;
    return 2;
}
