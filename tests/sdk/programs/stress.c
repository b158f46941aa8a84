/* Seeded calls on tensors that lie against unmapped pages. Each valid one must give the right
 * answer, and each spoilt one a refusal. Usage: stress CALLS THREADS wild|plain
 * It prints the resident kilobytes after a fifth of the calls, and after all. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <unistd.h>

#include "expect.h"

enum { ADD, PRODUCT, SOFTMAX, SELECT, OPERATORS };
enum { NONE, NULL_TENSOR, STALE, PAST_END, NEGATIVE, RANK, DTYPE, SHAPE, ADDRESS, SPOILS };

typedef struct {
    int64_t shape[2], strides[2];
    float *data; /* the host can read device memory here, once the stream is idle */
    aclTensor *handle;
} Matrix;

typedef struct {
    unsigned seed;
    long calls;
    aclrtStream stream;
    char *pools[3];
} Worker;

static size_t granule;
static bool is_wild;

static int below(Worker *w, int bound) { return rand_r(&w->seed) % bound; }
static float *at(const Matrix *m, int64_t i, int64_t j) {
    return m->data + i * m->strides[0] + j * m->strides[1];
}

static void *place(Worker *w, int pool, size_t bytes) {
    return w->pools[pool] + (is_wild && below(w, 2) ? granule - bytes : 0);
}

static Matrix matrix(Worker *w, int pool, int64_t rows, int64_t columns, int spoil) {
    Matrix m = {{rows, columns}, {columns, 1}, NULL, NULL};
    if (is_wild && below(w, 2)) m.strides[0] = 1, m.strides[1] = rows + below(w, 3);
    if (is_wild && !below(w, 4)) m.strides[0] *= 2, m.strides[1] *= 2;
    int64_t storage = (rows - 1) * m.strides[0] + (columns - 1) * m.strides[1] + 1;
    m.data = place(w, pool, storage * sizeof(float));
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) *at(&m, i, j) = below(w, 9) - 4;

    int64_t shape[9] = {rows, columns, 1, 1, 1, 1, 1, 1, 1};
    int64_t strides[9] = {m.strides[0], m.strides[1]}, offset = 0;
    if (spoil == PAST_END) offset = (float *)(w->pools[pool] + granule) - m.data - storage + 1;
    if (spoil == NEGATIVE) shape[below(w, 2)] = -1 - below(w, 9);
    if (spoil == SHAPE) shape[0] += 2, shape[1] += 2, strides[0] = strides[1] = 0;
    char *data = spoil == ADDRESS ? w->pools[pool] + granule : (char *)m.data;
    aclDataType type = spoil == DTYPE ? (aclDataType)(1000 + below(w, 9)) : ACL_FLOAT;
    if (spoil != NULL_TENSOR)
        m.handle = aclCreateTensor(shape, spoil == RANK ? 9 : 2, type, strides, offset,
                                   ACL_FORMAT_ND, &storage, 1, data);
    if (spoil == STALE) OK(aclDestroyTensor(m.handle));
    return m;
}

static double expected(int operator, Matrix *a, Matrix *b, const int64_t *picks, int i, int j) {
    double sum = 0;
    if (operator == ADD) return *at(a, i, j) + 2 * *at(b, 0, j);
    if (operator == SELECT) return *at(a, picks[i], j);
    for (int k = 0; k < a->shape[1]; k++)
        sum += operator == PRODUCT ? *at(a, i, k) * *at(b, k, j) : exp(*at(a, i, k));
    return operator == PRODUCT ? sum : exp(*at(a, i, j)) / sum;
}

static void one_call(Worker *w) {
    int operator = below(w, OPERATORS), spoil = below(w, is_wild ? 3 : 50) ? NONE : below(w, SPOILS);
    int64_t m = 2 + below(w, 18), k = 2 + below(w, 36), n = operator == PRODUCT ? 2 + below(w, 9) : k;
    bool spoils_output = below(w, 2), is_outside = operator == SELECT && !below(w, 20);
    Matrix a = matrix(w, 0, m, k, spoils_output ? NONE : spoil);
    Matrix b = matrix(w, 1, operator == PRODUCT ? k : 1, n, NONE);
    Matrix out = matrix(w, 2, m, n, spoils_output ? spoil : NONE);
    int64_t *picks = place(w, 1, m * sizeof *picks);
    for (int i = 0; operator == SELECT && i < m; i++) picks[i] = below(w, m);
    if (is_outside) picks[below(w, m)] = below(w, 2) ? m : INT64_MIN;
    aclTensor *index = vector(picks, m, ACL_INT64);
    float two = 2;
    aclScalar *alpha = aclCreateScalar(&two, ACL_FLOAT);

    uint64_t size = 0;
    aclOpExecutor *run = NULL;
    aclnnStatus (*const launch[])(void *, uint64_t, aclOpExecutor *, aclrtStream) = {
        aclnnAdd, aclnnMm, aclnnSoftmax, aclnnIndexSelect};
    aclTensor *x = a.handle, *y = out.handle;
    int status = operator == ADD       ? aclnnAddGetWorkspaceSize(x, b.handle, alpha, y, &size, &run)
                 : operator == PRODUCT ? aclnnMmGetWorkspaceSize(x, b.handle, y, 0, &size, &run)
                 : operator == SOFTMAX ? aclnnSoftmaxGetWorkspaceSize(x, -1, y, &size, &run)
                                       : aclnnIndexSelectGetWorkspaceSize(x, 0, index, y, &size, &run);
    EXPECT(spoil ? status == 161001 || status == 161002 : !status);
    if (status) {
        EXPECT(aclGetRecentErrMsg() != NULL);
    } else {
        void *workspace = NULL;
        if (size) OK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
        OK(launch[operator](workspace, size, run, w->stream));
        EXPECT(aclrtSynchronizeStream(w->stream) == (is_outside ? 507035 : 0));
        if (size) OK(aclrtFree(workspace));
        for (int i = 0; i < m && !is_outside; i++)
            for (int j = 0; j < n; j++)
                EXPECT(fabs(*at(&out, i, j) - expected(operator, &a, &b, picks, i, j)) < 1e-5);
    }
    aclDestroyTensor(x), aclDestroyTensor(y); /* a spoilt one may be null or stale */
    OK(aclDestroyTensor(b.handle) || aclDestroyTensor(index) || aclDestroyScalar(alpha));
}

static void *work(void *worker) {
    Worker *w = worker;
    for (long call = 0; call < w->calls; call++) one_call(w);
    return NULL;
}

static void prepare(Worker *w) {
    aclrtPhysicalMemProp prop = {.memAttr = ACL_HBM_MEM_HUGE,
                                 .location.type = ACL_MEM_LOCATION_TYPE_DEVICE};
    OK(aclrtMemGetAllocationGranularity(&prop, ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, &granule));
    OK(aclrtCreateStream(&w->stream));
    for (int pool = 0; pool < 3; pool++) {
        aclrtDrvMemHandle physical;
        void *reserved;
        OK(aclrtReserveMemAddress(&reserved, 3 * granule, 0, NULL, 0));
        OK(aclrtMallocPhysical(&physical, granule, &prop, 0));
        OK(aclrtMapMem(w->pools[pool] = (char *)reserved + granule, granule, 0, physical, 0));
    }
}

int main(int count, char **words) {
    EXPECT(count == 4);
    int threads = atoi(words[2]);
    Worker workers[threads];
    pthread_t started[threads];
    is_wild = !strcmp(words[3], "wild");
    for (int k = 0; k < threads; k++) workers[k].seed = k, prepare(&workers[k]);
    for (int fifths = 1; fifths <= 4; fifths += 3) {
        for (int k = 0; k < threads; k++) {
            workers[k].calls = atol(words[1]) * fifths / 5 / threads;
            OK(pthread_create(&started[k], NULL, work, &workers[k]));
        }
        for (int k = 0; k < threads; k++) OK(pthread_join(started[k], NULL));
        long pages;
        FILE *statm = fopen("/proc/self/statm", "r");
        EXPECT(fscanf(statm, "%*s %ld", &pages) == 1 && !fclose(statm));
        printf("%ld\n", pages * sysconf(_SC_PAGESIZE) / 1024);
    }
}
