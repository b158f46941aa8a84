/* Each kind of argument and result, and what is refused. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define N 4 /* the name of a parameter of GroupNorm */
#include "expect.h"

#define SAME(memory, type, ...) \
    EXPECT(!memcmp(memory, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
#define FLOATS(...) uploaded((float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}))

static aclrtStream stream;
static uint64_t size;
static aclOpExecutor *executor;

static void arguments(void) {
    void *in = FLOATS(NAN, INFINITY, -7, 7), *out = FLOATS(0, 0, 0, 0, 0, 0, 0, 0);
    aclTensor *x = vector(in, N, ACL_FLOAT), *y = vector(out, N, ACL_FLOAT);
    RUN(aclnnNanToNum, stream, x, 0.0f, 9.0f, -9.0f, y);
    SAME(out, float, 0, 9, -7, 7);
    RUN(aclnnInplaceNanToNum, stream, x, 1.0f, 9.0f, -9.0f);

    aclScalar *half = aclCreateScalar(&(aclFloat16){aclFloatToFloat16(2)}, ACL_FLOAT16);
    RUN(aclnnDivMods, stream, x, half, 2, y);
    SAME(out, float, 0, 4, -4, 3);

    aclIntArray *twice = aclCreateIntArray(&(int64_t){2}, 1);
    aclTensor *both = vector(out, 8, ACL_FLOAT);
    RUN(aclnnRepeat, stream, x, twice, both);
    SAME(out, float, 1, 9, -7, 7, 1, 9, -7, 7);

    const aclTensor *halves[] = {vector((float *)in + 2, 2, ACL_FLOAT), vector(in, 2, ACL_FLOAT)};
    aclTensorList *list = aclCreateTensorList(halves, 2);
    RUN(aclnnCat, stream, list, -1, y);
    SAME(out, float, -7, 7, 1, 9);
    OK(aclDestroyTensorList(list));
    FAILS(aclDestroyTensor(halves[1]), 107017, "destroyed");
    EXPECT(!aclCreateTensorList(halves, 2) && said("an entry was destroyed"));
}

/* Equal calls share a plan, which must not outlive what it depends on. */
static void repeats(void) {
    void *in = FLOATS(NAN), *out = FLOATS(1), *other = FLOATS(3);
    aclTensor *x = vector(in, 1, ACL_FLOAT), *y = vector(out, 1, ACL_FLOAT);
    for (int k = 0; k < 4; k++) {
        RUN(aclnnNanToNum, stream, x, k % 2 ? -0.0f : 0.0f, 1, 1, y);
        EXPECT(*(float *)out == 0 && !signbit(*(float *)out) == !(k % 2));
    }
    OK(aclnnNanToNumGetWorkspaceSize(x, 0, 1, 1, y, &size, &executor));
    OK(aclSetAclOpExecutorRepeatable(executor) || aclSetTensorAddr(executor, 0, x, other));
    for (int k = 0; k < 2; k++)
        OK(aclnnNanToNum(NULL, 0, executor, stream) || aclrtSynchronizeStream(stream));
    SAME(out, float, 3);
    OK(aclDestroyAclOpExecutor(executor));
    FAILS(aclnnNanToNum(NULL, 0, executor, stream), 107017, "executor");
    RUN(aclnnNanToNum, stream, x, 0, 1, 1, y);
    SAME(out, float, 0);
    OK(aclrtFree(in));
    FAILS(aclnnNanToNumGetWorkspaceSize(x, 0, 1, 1, y, &size, &executor), 161002, "freed");
}

static atomic_bool is_open;

static void gate(void *unused) {
    (void)unused;
    while (!is_open) usleep(100);
}

/* A call that is known, with new handles, and in each state of a stream. */
static void known_calls(void) {
    float *sum = FLOATS(1, 2), *joined = FLOATS(0, 0);
    for (int k = 0; k < 6; k++) {
        const aclTensor *parts[] = {vector(sum + k % 2, 1, ACL_FLOAT),
                                    vector(sum + !(k % 2), 1, ACL_FLOAT)};
        RUN(aclnnCat, stream, aclCreateTensorList(parts, 2), 0, vector(joined, 2, ACL_FLOAT));
        SAME(joined, float, 1 + k % 2, 2 - k % 2);
    }
#define NEGATION OK(aclnnInplaceNegGetWorkspaceSize(vector(sum, 1, ACL_FLOAT), &size, &executor))
#define NEGATE(on) (NEGATION, OK(aclnnInplaceNeg(NULL, 0, executor, on)))
    NEGATE(stream), NEGATE(stream), NEGATE(NULL);
    OK(aclrtSynchronizeDevice());
    SAME(sum, float, -1);
    FAILS(aclnnInplaceNeg(NULL, 0, executor, stream), 107017, "spent");
    NEGATION;
    FAILS(aclnnCos(NULL, 0, executor, stream), 107017, "planned for aclnnInplaceNeg");
    FAILS(aclnnInplaceNeg(NULL, 8, executor, stream), 107000, "workspace");
    OK(aclDestroyAclOpExecutor(executor));

    is_open = false;
    OK(aclrtLaunchHostFunc(stream, gate, NULL));
    NEGATE(stream);
    SAME(sum, float, -1);
    is_open = true;
    OK(aclrtSynchronizeStream(stream));
    SAME(sum, float, 1);

    aclmdlRI graph;
    OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    NEGATE(stream);
    OK(aclmdlRICaptureEnd(stream, &graph));
    SAME(sum, float, 1);
    OK(aclmdlRIExecuteAsync(graph, stream) || aclrtSynchronizeStream(stream));
    SAME(sum, float, -1);

    NEGATION;
    OK(aclrtFree(sum));
    FAILS(aclnnInplaceNeg(NULL, 0, executor, stream), 107000, "freed");
}

static void *negate_often(void *memory) {
    aclTensor *x = vector(memory, 1 << 16, ACL_FLOAT);
    for (int k = 0; k < 500; k++) RUN(aclnnInplaceNeg, stream, x);
    return NULL;
}

/* From its third launch on, the library runs a short call without Python. */
static void calls_without_python(void) {
    int64_t *index = uploaded(&(int64_t){1}, 8);
    float *out = FLOATS(0);
    aclTensor *x = vector(FLOATS(5, 6), 2, ACL_FLOAT), *y = vector(out, 1, ACL_FLOAT);
    aclTensor *at = vector(index, 1, ACL_INT64);
#define SELECTION OK(aclnnIndexSelectGetWorkspaceSize(x, 0, at, y, &size, &executor))
#define SELECT(on) (SELECTION, aclnnIndexSelect(NULL, 0, executor, on))
    for (*index = 0; *index < 2; ++*index)
        for (int k = 0; k < 3; k++) EXPECT(!SELECT(stream) && *out == 5 + *index);
    OK(SELECT(stream));
    FAILS(aclrtSynchronizeStream(stream), 507035, "aclnnIndexSelect");
    *index = 0;
    OK(SELECT(stream) || aclrtSynchronizeStream(stream));
    SAME(out, float, 5);
    FAILS(aclnnIndexSelect(NULL, 0, executor, stream), 107017, "spent");

    SELECTION;
    aclOpExecutor *earlier = executor;
    OK(SELECT(stream) || aclnnIndexSelect(NULL, 0, earlier, stream));

    aclrtStream brief;
    OK(aclrtCreateStream(&brief) || SELECT(brief) || SELECT(brief) || aclrtDestroyStream(brief));
    FAILS(SELECT(brief), 107017, "destroyed");

    /* Launches on one stream never overlap, whichever way each is run. */
    static float ones[1 << 20];
    for (int k = 0; k < 1 << 20; k++) ones[k] = 1;
    void *memory = uploaded(ones, sizeof ones);
    aclTensor *all = vector(memory, 1 << 20, ACL_FLOAT);
    pthread_t other;
    OK(pthread_create(&other, NULL, negate_often, memory));
    for (int k = 0; k < 50; k++) RUN(aclnnInplaceNeg, stream, all);
    OK(pthread_join(other, NULL));
    EXPECT(!memcmp(memory, ones, sizeof ones));
}

static void sources_that_are_reused(void) {
    char *device = uploaded("......", 7), source[] = "ab", relay[] = "??";
    is_open = false;
    OK(aclrtLaunchHostFunc(stream, gate, NULL));
    OK(aclrtMemcpyAsync(device, 1, source, 1, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclrtMemcpy2dAsync(device + 1, 1, source, 1, 1, 2, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclrtMemcpyAsync(relay, 2, device + 1, 2, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    OK(aclrtMemcpyAsync(device + 3, 1, relay + 1, 1, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    strcpy(source, "cd");
    is_open = true;
    OK(aclrtSynchronizeStream(stream));

    aclmdlRI graph;
    OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    OK(aclrtMemcpyAsync(device + 4, 2, relay, 2, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclmdlRICaptureEnd(stream, &graph));
    strcpy(relay, "ef");
    OK(aclmdlRIExecuteAsync(graph, stream) || aclrtSynchronizeStream(stream));
    EXPECT(!strcmp(device, "aabbab"));
}

static int64_t length_of(const aclTensor *tensor) {
    int64_t *shape, length;
    uint64_t rank;
    OK(aclGetViewShape(tensor, &shape, &rank));
    EXPECT(rank == 1);
    length = shape[0];
    free(shape);
    return length;
}

static void descriptors_that_change(void) {
    void *out = FLOATS(0, 0, 0), *flags = uploaded((bool[]){1, 0, 1}, 3);
    aclTensor *y = vector(out, 3, ACL_FLOAT);
    RUN(aclnnMaskedSelect, stream, vector(FLOATS(4, 5, 6), 3, ACL_FLOAT),
        vector(flags, 3, ACL_BOOL), y);
    EXPECT(length_of(y) == 2 && length_of(vector(out, 3, ACL_FLOAT)) == 3);

    int64_t shape[] = {16, 16};
    uint64_t bytes;
    OK(aclnnCalculateMatmulWeightSizeV2(aclCreateIntArray(shape, 2), ACL_FLOAT16, &bytes));
    EXPECT(bytes == 512);
    void *memory = uploaded((char[512]){0}, 512);
    aclTensor *twins[3];
    for (int k = 0; k < 3; k++)
        twins[k] = aclCreateTensor(shape, 2, ACL_FLOAT16, NULL, 0, ACL_FORMAT_ND, NULL, 0, memory);
    for (int k = 0; k < 2; k++) OK(aclnnInplaceZeroGetWorkspaceSize(twins[k], &size, &executor));
    OK(aclnnTransMatmulWeightGetWorkspaceSize(twins[0], &size, &executor));
    FAILS(aclnnInplaceZeroGetWorkspaceSize(twins[0], &size, &executor), 161002, "FRACTAL_NZ");
    for (int k = 1; k < 3; k++) OK(aclnnInplaceZeroGetWorkspaceSize(twins[k], &size, &executor));
}

static void refusals(void) {
    float host[2];
    void *memory = FLOATS(1, 2);
    aclTensor *x = vector(memory, 2, ACL_FLOAT), *stale = vector(memory, 2, ACL_FLOAT);
    EXPECT(!aclGetRecentErrMsg());
    OK(aclDestroyTensor(stale) || aclDestroyTensor(NULL));
    EXPECT(vector(memory, 2, ACL_FLOAT) != stale);
    FAILS(aclnnCosGetWorkspaceSize(NULL, x, &size, &executor), 161001, "self is null");
    FAILS(aclnnCosGetWorkspaceSize(x, x, NULL, &executor), 161001, "workspaceSize is null");
    FAILS(aclnnCosGetWorkspaceSize(x, stale, &size, &executor), 161002, "out is not a descriptor");
    FAILS(aclnnCosGetWorkspaceSize((aclTensor *)host, x, &size, &executor), 161002,
          "self is not a descriptor");
    FAILS(aclnnCosGetWorkspaceSize((aclTensor *)stream, x, &size, &executor), 161002,
          "self is not a descriptor");
    FAILS(aclnnCosGetWorkspaceSize((aclTensor *)aclCreateIntArray(NULL, 0), x, &size, &executor),
          161002, "IntArray");
    FAILS(aclnnCosGetWorkspaceSize(vector(host, 2, ACL_FLOAT), x, &size, &executor), 161002,
          "live allocation");
    FAILS(aclnnCosGetWorkspaceSize(vector(memory, 3, ACL_FLOAT), x, &size, &executor), 161002,
          "has 8");
    FAILS(aclnnCosGetWorkspaceSize(vector(memory, 2, (aclDataType)99), x, &size, &executor), 161002,
          "dataType is 99");
    FAILS(aclDestroyScalar((aclScalar *)x), 107017, "kind");
    EXPECT(!aclCreateTensor(NULL, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, memory) &&
           said("viewDims"));
    EXPECT(
        !aclCreateTensor(&(int64_t){1}, 33, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, memory) &&
        said("32"));
    EXPECT(!aclCreateScalar(host, ACL_STRING) && said("dataType"));
    EXPECT(!aclCreateFloatArray(host, -1) && said("limit"));

    OK(aclnnCosGetWorkspaceSize(x, x, &size, &executor));
    FAILS(aclnnCos(NULL, 0, executor, host), 107017, "stream is not a handle");
    FAILS(aclnnCos(NULL, 0, (aclOpExecutor *)stream, stream), 107017, "not an executor");
    FAILS(aclnnCosh(NULL, 0, executor, stream), 107017, "planned for aclnnCos");
    OK(aclnnCos(NULL, 0, executor, stream) || aclrtSynchronizeStream(stream));
    FAILS(aclnnCos(NULL, 0, executor, stream), 107017, "spent");

    aclrtStream gone;
    OK(aclrtCreateStream(&gone) || aclrtDestroyStream(gone));
    FAILS(aclrtSynchronizeStream(gone), 107017, "destroyed");
    FAILS(aclrtCreateStream(NULL), 107000, "stream is null");
    FAILS(aclrtMemcpy(NULL, 8, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST), 107000, "dst is null");
    FAILS(aclrtMemcpy(memory, 99, host, 12, ACL_MEMCPY_DEFAULT), 107000, "only 8 bytes");
    FAILS(aclrtMemcpy(host, -1, memory, -1, ACL_MEMCPY_DEVICE_TO_HOST), 107000, "dst");
    OK(aclrtFree(memory));
    FAILS(aclrtMemcpy(host, 8, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST), 107000, "live allocation");

    /* The later message wins, whichever side kept it. */
    EXPECT(aclrtSetDevice(9) && aclDestroyTensor(stale) && said("aclDestroyTensor") &&
           !aclGetRecentErrMsg());
    EXPECT(aclDestroyTensor(stale) && aclrtSetDevice(9) && said("aclrtSetDevice") &&
           !aclGetRecentErrMsg());
}

static void out_pointers(void) {
    struct {
        uint32_t count, next;
    } narrow = {9, 9};
    OK(aclrtGetDeviceCount(&narrow.count));
    EXPECT(narrow.count == 1 && narrow.next == 9);
    size_t available, total;
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    EXPECT(0 < available && available < total);
    EXPECT(aclDataTypeSize(ACL_BF16) == 2 && !strcmp(aclrtGetSocName(), "aclops-cpu"));

    aclrtEvent start, end;
    float milliseconds;
    OK(aclrtCreateEvent(&start) || aclrtCreateEvent(&end) || aclrtRecordEvent(start, stream));
    OK(aclrtSynchronizeEvent(start) || usleep(2000) || aclrtRecordEvent(end, stream) ||
       aclrtSynchronizeEvent(end));
    OK(aclrtEventElapsedTime(&milliseconds, start, end));
    EXPECT(1 < milliseconds && milliseconds < 1e6);

    aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
    OK(aclmdlRICaptureThreadExchangeMode(&mode));
    EXPECT(mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL);
    OK(aclmdlRICaptureThreadExchangeMode(&mode));
    EXPECT(mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED);
}

static void memory_and_graphs(void) {
    aclrtPhysicalMemProp prop = {.memAttr = ACL_HBM_MEM_HUGE,
                                 .location.type = ACL_MEM_LOCATION_TYPE_DEVICE};
    aclrtDrvMemHandle physical;
    size_t granule;
    void *pool;
    OK(aclrtMemGetAllocationGranularity(&prop, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED, &granule));
    OK(aclrtReserveMemAddress(&pool, 4 * granule, 0, NULL, 1) ||
       aclrtMallocPhysical(&physical, granule, &prop, 0));
    OK(aclrtMapMem(pool, granule, 0, physical, 0));

    char rows[] = "ab-cd", back[5] = {0};
    OK(aclrtMemcpy2dAsync(pool, 2, rows, 3, 2, 2, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    OK(aclrtMemcpyAsync(back, 4, pool, 4, ACL_MEMCPY_DEVICE_TO_HOST, stream) ||
       aclrtSynchronizeStream(stream));
    EXPECT(!strcmp(back, "abcd"));

    aclmdlRI graph, during;
    aclmdlRICaptureStatus status;
    OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) ||
       aclrtMemsetAsync(pool, 4, 'z', 3, stream));
    OK(aclmdlRICaptureGetInfo(stream, &status, &during) || aclmdlRICaptureEnd(stream, &graph));
    EXPECT(status == ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE && during == graph &&
           !memcmp(pool, "abcd", 4));
    OK(aclmdlRIExecuteAsync(graph, stream) || aclrtSynchronizeStream(stream) ||
       aclmdlRIDestroy(graph));
    EXPECT(!memcmp(pool, "zzzd", 4));

    OK(aclrtUnmapMem(pool) || aclrtFreePhysical(physical) || aclrtReleaseMemAddress(pool));
    prop.location.id = 5;
    FAILS(aclrtMallocPhysical(&physical, granule, &prop, 0), 107001, "location.id");
    FAILS(aclrtMallocPhysical(&physical, granule, NULL, 0), 107000, "prop");
}

static atomic_int reporter_id;
static atomic_bool is_done;

static void note_thread(void *id) {
    uint32_t count;
    OK(aclrtGetDeviceCount(&count)); /* a callback may call back in */
    *(int *)id = gettid();
}

static void *report(void *unused) {
    reporter_id = gettid();
    usleep(150000); /* the callback has to wait for it */
    while (!is_done) aclrtProcessReport(10);
    return unused;
}

static void callbacks(bool by_native_id) {
    pthread_t reporter;
    int id = 0;
    OK(aclrtLaunchHostFunc(stream, note_thread, &id) || aclrtSynchronizeStream(stream));
    EXPECT(id);
    FAILS(aclrtLaunchHostFunc(stream, NULL, NULL), 107000, "fn");

    is_done = false;
    reporter_id = 0;
    OK(pthread_create(&reporter, NULL, report, NULL));
    while (!reporter_id) usleep(100);
    uint64_t number = by_native_id ? (uint64_t)reporter_id : reporter;
    OK(aclrtSubscribeReport(number, stream) ||
       aclrtLaunchCallback(note_thread, &id, ACL_CALLBACK_BLOCK, stream));
    OK(aclrtSynchronizeStream(stream));
    EXPECT(id == reporter_id);
    is_done = true;
    OK(pthread_join(reporter, NULL) ||
       aclrtLaunchCallback(note_thread, &id, ACL_CALLBACK_BLOCK, stream));
    FAILS(aclrtSynchronizeStream(stream), 107015, "its thread ended");
    OK(aclrtUnSubscribeReport(number, stream));
}

int main(void) {
    OK(aclInit(NULL) || aclnnInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    arguments();
    repeats();
    known_calls();
    calls_without_python();
    sources_that_are_reused();
    descriptors_that_change();
    refusals();
    out_pointers();
    memory_and_graphs();
    callbacks(false);
    callbacks(true);
    OK(aclnnFinalize() || aclFinalize());
}
