/* Descriptors, which clients make and destroy around every operator. That needs no Python.
 *
 * Each is a record of words, which aclops/sdk/descriptors.py reads when a call first uses it.
 * Equal records share one Python object, so a client that repeats its calls pays for a look-up.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

#pragma GCC visibility push(default)
#include "aclnn/acl_meta.h"
#pragma GCC visibility pop

#define MAX_RANK 32
#define MAX_ENTRIES (1u << 28) /* of an array or a list */
/* A handle is this tag, a serial number and a slot, so none is an address, or comes twice. */
#define TAG (UINT64_C(1) << 63)
#define SLOT_BITS 22
#define MAX_SLOTS (1u << SLOT_BITS)

typedef enum { TENSOR, SCALAR, INTS, FLOATS, BOOLS, TENSORS, SCALARS } Kind;

/* The records. A tensor's is followed by its shape, strides and storage, the others by values. */
typedef struct {
    int64_t kind, data, data_type, format, offset, rank, strides, storage_rank; /* -1 for a null */
} TensorHead;

typedef struct {
    int64_t kind, detail; /* the dtype of a scalar, or the count */
} Head;

typedef struct Descriptor {
    uint64_t handle;
    PyObject *object;        /* once it has been used */
    bool is_shared;          /* others may have that object too */
    struct Descriptor *next; /* among the destroyed */
    size_t bytes;
    int64_t record[];
} Descriptor;

/* Nothing waits for the GIL while it holds the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Descriptor *slots[MAX_SLOTS];
static uint32_t vacant[MAX_SLOTS], vacant_count, slot_count;
static uint64_t serial;
static Descriptor *_Atomic destroyed; /* their objects wait for a call that has the GIL */
static bool is_checked;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void set_up(void) {
    const char *setting = getenv("ACLOPS_CHECK"), *chip = getenv("ACLOPS_CHIP");
    is_checked = (setting && *setting && strcmp(setting, "0")) || (chip && *chip);
    pthread_atfork(take_lock, give_lock, give_lock);
}

static Descriptor *find(uint64_t handle) {
    Descriptor *found = slots[handle % MAX_SLOTS];
    return found && found->handle == handle ? found : NULL;
}

static bool is_live(uint64_t handle, Kind kind) {
    take_lock();
    Descriptor *found = find(handle);
    bool answer = found && found->record[0] == kind;
    give_lock();
    return answer;
}

static const uint64_t *members(const int64_t *record, int64_t *count) {
    *count = record[0] >= TENSORS ? record[1] : 0;
    return (const uint64_t *)record + sizeof(Head) / sizeof *record;
}

/* The checker looks for leaks, so it hears of each descriptor. */
static void tell_checker(uint64_t handle, bool is_new, const void *caller) {
    static Entry entry = {"aclops.sdk.descriptors", "tell_checker", "Db", 'v', .late = SKIPPED};
    if (is_checked) dispatch(&entry, (Word[]){{.u = handle}, {.i = is_new}}, caller);
}

/* Creating */

static void *refused(const char *call, const char *reason) {
    set_message("%s: %s", call, reason);
    return NULL;
}

typedef struct {
    const void *start;
    size_t bytes;
} Piece;

static void *create(const char *call, const Piece *pieces, int count, const void *caller) {
    size_t bytes = 0;
    for (int k = 0; k < count; k++) bytes += pieces[k].bytes;
    Descriptor *made = malloc(sizeof *made + bytes);
    if (!made) return refused(call, "out of memory");
    *made = (Descriptor){0};
    for (int k = 0; k < count; made->bytes += pieces[k++].bytes)
        if (pieces[k].bytes)
            memcpy((char *)made->record + made->bytes, pieces[k].start, pieces[k].bytes);

    uint64_t handle = 0;
    take_lock();
    if (vacant_count || slot_count < MAX_SLOTS) {
        uint32_t slot = vacant_count ? vacant[--vacant_count] : slot_count++;
        handle = made->handle = TAG | ++serial << SLOT_BITS | slot;
        slots[slot] = made;
    }
    give_lock();
    if (!handle) {
        free(made);
        return refused(call, "there are 2^22 live descriptors, which is the limit");
    }
    tell_checker(handle, true, caller);
    return (void *)handle;
}

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t *strides, int64_t offset, aclFormat format,
                           const int64_t *storageDims, uint64_t storageDimsNum, void *data) {
    if (viewDimsNum > MAX_RANK || (storageDims && storageDimsNum > MAX_RANK))
        return refused(__func__, "the rank is over the limit of 32");
    if (viewDimsNum && !viewDims) return refused(__func__, "viewDims is null");
    TensorHead head = {
        TENSOR,
        (int64_t)data,
        dataType,
        format,
        offset,
        (int64_t)viewDimsNum,
        strides ? (int64_t)viewDimsNum : -1,
        storageDims ? (int64_t)storageDimsNum : -1,
    };
    Piece pieces[] = {
        {&head, sizeof head},
        {viewDims, 8 * viewDimsNum},
        {strides, strides ? 8 * viewDimsNum : 0},
        {storageDims, storageDims ? 8 * storageDimsNum : 0},
    };
    return create(__func__, pieces, 4, CALLER);
}

aclScalar *aclCreateScalar(const void *value, aclDataType dataType) {
    if (!value) return refused(__func__, "value is null");
    size_t size = scalar_size(dataType);
    if (!size) return refused(__func__, "dataType is not a type that a scalar can have");
    Head head = {SCALAR, dataType};
    return create(__func__, (Piece[]){{&head, sizeof head}, {value, size}}, 2, CALLER);
}

static void *create_array(const char *call, Kind kind, const void *values, uint64_t count,
                          size_t size, const void *caller) {
    if (count > MAX_ENTRIES) return refused(call, "the count is over the limit of 2^28");
    if (count && !values) return refused(call, "the pointer to the entries is null");
    const uint64_t *handles = values;
    for (uint64_t k = 0; kind >= TENSORS && k < count; k++)
        if (handles[k] && !is_live(handles[k], kind == TENSORS ? TENSOR : SCALAR))
            return refused(call,
                           "an entry was destroyed, or is not a descriptor of the right kind");
    Head head = {kind, (int64_t)count};
    return create(call, (Piece[]){{&head, sizeof head}, {values, count * size}}, 2, caller);
}

aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count) {
    return create_array(__func__, INTS, values, count, sizeof *values, CALLER);
}

aclFloatArray *aclCreateFloatArray(const float *values, uint64_t count) {
    return create_array(__func__, FLOATS, values, count, sizeof *values, CALLER);
}

aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t count) {
    return create_array(__func__, BOOLS, values, count, sizeof *values, CALLER);
}

aclTensorList *aclCreateTensorList(const aclTensor *const *tensors, uint64_t count) {
    return create_array(__func__, TENSORS, tensors, count, sizeof *tensors, CALLER);
}

aclScalarList *aclCreateScalarList(const aclScalar *const *scalars, uint64_t count) {
    return create_array(__func__, SCALARS, scalars, count, sizeof *scalars, CALLER);
}

/* Destroying */

/* A list takes with it those of its members that are left. */
static bool release(uint64_t handle, Kind kind, const void *caller) {
    if (is_checked && is_live(handle, kind)) tell_checker(handle, false, caller);
    take_lock();
    Descriptor *found = find(handle);
    bool is_right = found && found->record[0] == kind;
    if (is_right) slots[vacant[vacant_count++] = handle % MAX_SLOTS] = NULL;
    give_lock();
    if (!is_right) return false;

    int64_t count;
    const uint64_t *handles = members(found->record, &count);
    for (int64_t k = 0; k < count; k++)
        release(handles[k], kind == TENSORS ? TENSOR : SCALAR, caller);
    if (found->object) {
        found->next = destroyed;
        while (!atomic_compare_exchange_weak(&destroyed, &found->next, found)) {
        }
    } else {
        free(found);
    }
    return true;
}

/* Like free, it takes a null. */
static aclnnStatus destroy(const char *call, const void *handle, Kind kind, const void *caller) {
    if (!handle || release((uint64_t)handle, kind, caller)) return ACL_SUCCESS;
    refused(call, "the descriptor was destroyed, or is not one of this kind");
    return ACL_ERROR_RT_INVALID_HANDLE;
}

#define DESTROYS(Type, kind)                                \
    aclnnStatus aclDestroy##Type(const acl##Type *handle) { \
        return destroy(__func__, handle, kind, CALLER);     \
    }

DESTROYS(Tensor, TENSOR)
DESTROYS(Scalar, SCALAR)
DESTROYS(IntArray, INTS)
DESTROYS(FloatArray, FLOATS)
DESTROYS(BoolArray, BOOLS)
DESTROYS(TensorList, TENSORS)
DESTROYS(ScalarList, SCALARS)

void drop_destroyed(void) {
    for (Descriptor *next, *each = destroyed ? atomic_exchange(&destroyed, NULL) : NULL; each;
         each = next) {
        next = each->next;
        py.Py_DecRef(each->object);
        free(each);
    }
}

/* Using */

/* One that has an object is told by that, which calls may have changed. The Python that keeps the
 * key keeps the object too. No address of one is a kind, so the first word says which it is. */
static bool add_descriptor(Key *key, uint64_t handle) {
    const Descriptor *found = find(handle);
    if (!found) return !handle && key_add(key, &(int64_t){-1}, sizeof(int64_t));
    if (found->object) return key_add(key, &found->object, sizeof found->object);

    int64_t count;
    const uint64_t *handles = members(found->record, &count);
    bool fits = key_add(key, found->record, count ? sizeof(Head) : found->bytes);
    for (int64_t k = 0; fits && k < count; k++) fits = add_descriptor(key, handles[k]);
    return fits;
}

bool key_add_descriptor(Key *key, uint64_t handle) {
    take_lock();
    bool is_added = add_descriptor(key, handle);
    give_lock();
    return is_added;
}

static PyObject *describe(PyObject *record, bool may_share) {
    PyObject *made = may_share ? py.PyDict_GetItem(py.interned, record) : NULL;
    if (made) return py.Py_IncRef(made), made;

    int64_t count, k;
    const uint64_t *handles = members((const int64_t *)py.PyBytes_AsString(record), &count);
    PyObject *entries = py.PyList_New(0);
    for (k = 0; entries && k < count; k++) {
        PyObject *entry = handles[k] ? descriptor_object(handles[k], false) : py.none;
        int failed = !entry || py.PyList_Append(entries, entry);
        if (handles[k]) py.Py_DecRef(entry);
        if (failed) break;
    }
    if (entries && k == count)
        made = py.PyObject_CallMethod(py.host, "describe", "OOi", record, entries, may_share);
    py.Py_DecRef(entries);
    return made;
}

/* A new reference. Null without an exception means a handle that is not live. */
PyObject *descriptor_object(uint64_t handle, bool will_change) {
    bool may_share = !will_change && !is_checked;
    take_lock();
    Descriptor *found = find(handle);
    PyObject *object = found && (may_share || !found->is_shared) ? found->object : NULL,
             *record = NULL;
    if (object)
        py.Py_IncRef(object);
    else if (found)
        record = py.PyBytes_FromStringAndSize((const char *)found->record, found->bytes);
    give_lock();
    if (!record) return object;

    object = describe(record, may_share);
    py.Py_DecRef(record);
    take_lock();
    found = find(handle); /* again, since other threads have run */
    PyObject *earlier = NULL;
    if (object && found) {
        earlier = found->object;
        found->object = object, found->is_shared = may_share;
        py.Py_IncRef(object);
    }
    give_lock();
    py.Py_DecRef(earlier);
    return object;
}
