/* What a program keeps, though Python runs inside it. The argument names the situation. */
#define _GNU_SOURCE
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

static void *work(void *number) {
    aclrtContext context, current;
    aclrtStream stream;
    char own[48];
    OK(aclrtCreateContext(&context, 0));
    OK(aclrtCreateStream(&stream));
    snprintf(own, sizeof own, "deviceId is %ld,", 100 + (long)number);
    for (int round = 0; round < 20; round++) {
        EXPECT(aclrtSetDevice(100 + (long)number) == ACL_ERROR_RT_INVALID_DEVICEID);
        check_cos(stream);
        EXPECT(said(own));
        OK(aclrtGetCurrentContext(&current));
        EXPECT(current == context);
    }
    OK(aclrtDestroyContext(context));
    return NULL;
}

/* The thread that started Python has ended by the second round. */
static void threads(void) {
    for (int round = 0; round < 2; round++) {
        pthread_t workers[8];
        for (long k = 0; k < 8; k++) OK(pthread_create(&workers[k], NULL, work, (void *)k));
        for (long k = 0; k < 8; k++) OK(pthread_join(workers[k], NULL));
    }
}

static void *once(void *unused) {
    EXPECT(aclrtSetDevice(-1)); /* it leaves a message in the thread's state */
    return unused;
}

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static void brief_threads(void) {
    long before = 0;
    for (int k = 0; k < 3000; k++) {
        pthread_t thread;
        if (k == 500) before = resident_kib();
        OK(pthread_create(&thread, NULL, once, NULL) || pthread_join(thread, NULL));
    }
    EXPECT(resident_kib() - before < 1000);
}

static aclrtStream stream;
static void *memory;
static aclTensor *tensor;

static void slow(void *unused) {
    (void)unused;
    usleep(100000);
    puts("queued work ran");
}

static void *never_ends(void *unused) {
    for (uint32_t count;; usleep(100)) aclrtGetDeviceCount(&count);
    return unused;
}

/* Registered before the first call, as the destructor of a static object is. */
static void late(void) {
    uint64_t size;
    aclOpExecutor *executor;
    float value;
    FAILS(aclnnInplaceSinhGetWorkspaceSize(tensor, &size, &executor), 507000, "exiting");
    OK(aclrtMemcpy(&value, 4, memory, 4, ACL_MEMCPY_DEVICE_TO_HOST));
    OK(aclrtSynchronizeStream(stream) || aclDestroyTensor(tensor) || aclrtFree(memory));
    OK(aclrtDestroyStream(stream) || aclrtResetDevice(0) || aclFinalize());
    printf("released %g\n", value);
}

static void exits(void) {
    pthread_t thread;
    atexit(late);
    tensor = vector(memory = uploaded(&(float){5}, 4), 1, ACL_FLOAT);
    OK(aclrtCreateStream(&stream));
    check_cos(stream);
    OK(pthread_create(&thread, NULL, never_ends, NULL));
    OK(aclrtLaunchHostFunc(stream, slow, NULL));
}

static void on_signal(int number) { (void)number; }

static void settings(void) {
    struct sigaction before[32] = {0}, after;
    signal(SIGUSR1, on_signal), signal(SIGINT, SIG_DFL), signal(SIGPIPE, SIG_DFL);
    for (int k = 1; k < 32; k++) sigaction(k, NULL, &before[k]);
    check_cos(NULL);
    for (int k = 1; k < 32; k++)
        EXPECT(!sigaction(k, NULL, &after) && after.sa_handler == before[k].sa_handler);
    EXPECT(!strcmp(setlocale(LC_ALL, NULL), "C"));
    EXPECT(!getenv("LC_CTYPE"));
    raise(SIGINT);
}

static atomic_bool is_done;

static void *busy(void *unused) {
    while (!is_done) check_cos(NULL);
    return unused;
}

static void forks(void) {
    pthread_t thread;
    int status;
    OK(aclrtCreateStream(&stream));
    check_cos(stream);
    OK(pthread_create(&thread, NULL, busy, NULL));
    for (int k = 0; k < 5; k++) {
        pid_t child = fork();
        if (!child) {
            alarm(60);
            check_cos(stream);
            exit(3);
        }
        EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) &&
               WEXITSTATUS(status) == 3);
        check_cos(stream);
    }
    is_done = true;
    OK(pthread_join(thread, NULL));
}

static void race(void) {
    float host[2] = {0};
    uint64_t size;
    aclOpExecutor *executor;
    OK(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    memory = uploaded(host, 8);
    tensor = vector(memory, 2, ACL_FLOAT); /* leaks */
    OK(aclnnInplaceCosGetWorkspaceSize(tensor, &size, &executor));
    OK(aclnnInplaceCos(NULL, size, executor, stream));              /* writes */
    OK(aclrtMemcpy(host, 8, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST)); /* reads */
    OK(aclrtSynchronizeStream(stream) || aclrtFree(memory) || aclFinalize());
}

static void unportable(void) {
    double host[2] = {0}, *pinned;
    uint64_t size;
    aclOpExecutor *executor;
    OK(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    puts(aclrtGetSocName());
    tensor = vector(memory = uploaded(host, 16), 2, ACL_DOUBLE);
    OK(aclnnInplaceExpGetWorkspaceSize(tensor, &size, &executor)); /* wide */
    OK(aclnnInplaceExp(NULL, size, executor, stream) || aclrtSynchronizeStream(stream));
    OK(aclrtMallocHost((void **)&pinned, 16));
    pinned[0] = pinned[1] = 0;
    OK(aclrtMemcpyAsync(memory, 16, pinned, 16, ACL_MEMCPY_HOST_TO_DEVICE, stream)); /* uploads */
    OK(aclrtMemcpyAsync(memory, 16, host, 16, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclrtMemcpyAsync(memory, 16, uploaded(host, 16), 16, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    pinned[1] = host[1] = 1;
    OK(aclrtSynchronizeStream(stream));
}

static void tidy(void) {
    OK(aclInit(NULL) || aclrtSetDevice(0));
    check_cos(NULL);
    memory = uploaded("1234", 4);
    const aclTensor *entries[] = {vector(memory, 1, ACL_FLOAT), vector(memory, 1, ACL_FLOAT)};
    OK(aclDestroyTensorList(aclCreateTensorList(entries, 2)) || aclrtFree(memory) || aclFinalize());
}

#define SITUATION(name) \
    if (!strcmp(argv[1], #name)) name()

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    SITUATION(threads);
    SITUATION(brief_threads);
    SITUATION(exits);
    SITUATION(settings);
    SITUATION(forks);
    SITUATION(race);
    SITUATION(unportable);
    SITUATION(tidy);
    return 7;
}
