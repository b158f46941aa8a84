/* Answers both phases of a call that has been made before, without the interpreter.
 *
 * A decoder's weights push that out of the caches between any two of its thousand calls a token.
 * All of this holds the GIL, which keeps other work off the stream. See aclops/sdk/phases.py.
 */
#include <string.h>

#include "shim.h"

/* The bytes of a `_Known`. All but the first two are 0 until a launch can be repeated here. */
typedef struct {
    uint64_t frees, size;
    PyObject *launcher, *stream;
    uint64_t workspace, workspace_size, stream_handle;
    void (**program)(void *program, int64_t *frame); /* its first word runs it */
    int64_t *frame, *fault;
} Known;

static PyObject *planned, *deferred, *new_number, *frees, *count_name, *observers, *last_check;
/* The newest executor. Its launch usually comes next, and then Python never hears of it. */
static PyObject *latest, *latest_number;

bool connect_to_phases(void) {
    PyObject **targets[] = {&planned,    &deferred,  &new_number, &frees,
                            &count_name, &observers, &last_check};
    PyObject *module = py.PyImport_ImportModule("aclops.sdk.phases");
    PyObject *shared = module ? py.PyObject_GetAttrString(module, "SHARED") : NULL;
    for (size_t k = 0; shared && k < sizeof targets / sizeof *targets; k++)
        *targets[k] = py.PyTuple_GetItem(shared, k);
    return shared;
}

bool key_add(Key *key, const void *start, size_t bytes) {
    if (bytes > MAX_KEY - key->size) return false;
    memcpy(key->bytes + key->size, start, bytes);
    key->size += bytes;
    return true;
}

PyObject *key_of(const Entry *entry, const Word *arguments) {
    Key key;
    key.size = 0;
    bool is_good = key_add(&key, &entry, sizeof entry);
    for (int k = 0; is_good && entry->parameters[k]; k++) {
        char letter = entry->parameters[k];
        Word word = arguments[k];
        if (is_out(letter))
            is_good = word.p;
        else if (letter == 'D')
            is_good = key_add_descriptor(&key, word.u);
        else if (letter == 's')
            is_good = key_add(&key, &(bool){word.p}, 1) &&
                      (!word.p || key_add(&key, word.p, strlen(word.p) + 1));
        else
            is_good = letter != 'C' && key_add(&key, &word, sizeof word);
    }
    if (is_good) return py.PyBytes_FromStringAndSize(key.bytes, key.size);
    return py.Py_IncRef(py.none), py.none;
}

/* Null if memory has been freed since it was planned, or if something is watching. */
static Known *usable(PyObject *object) {
    Known *known = (Known *)py.PyByteArray_AsString(object);
    PyObject *count = py.PyObject_GetAttr(frees, count_name);
    bool is_fresh = py.PyLong_AsUnsignedLongLongMask(count) == known->frees;
    py.Py_DecRef(count);
    return is_fresh && !py.PyList_Size(observers) ? known : NULL;
}

static void end_latest(bool is_spent) {
    PyObject *object = latest, *number = latest_number;
    if (!object) return;
    latest = NULL;
    if (!is_spent && py.PyDict_SetItem(deferred, number, object)) py.PyErr_Clear();
    py.Py_DecRef(number), py.Py_DecRef(object);
}

void hand_over_executor(void) { end_latest(false); }

bool plan_known(const Entry *entry, const Word *arguments, PyObject *key) {
    hand_over_executor();
    PyObject *object = py.PyDict_GetItem(planned, key);
    Known *known = object ? usable(object) : NULL;
    if (!known || latest) return false;
    if (!(latest_number = py.PyObject_Vectorcall(new_number, NULL, 0, NULL))) return false;
    py.Py_IncRef(latest = object);
    const Word *outs = arguments + strlen(entry->parameters) - 2;
    *(uint64_t *)outs[0].p = known->size;
    *(uint64_t *)outs[1].p = py.PyLong_AsUnsignedLongLongMask(latest_number);
    return true;
}

static Known *repeated(const Entry *entry, const Word *arguments) {
    if (!latest || py.PyLong_AsUnsignedLongLongMask(latest_number) != arguments[2].u) return NULL;
    Known *known = usable(latest);
    bool is_same = known && known->launcher == entry->adapter &&
                   known->workspace == arguments[0].u && known->workspace_size == arguments[1].u &&
                   known->stream_handle == arguments[3].u;
    return is_same ? known : NULL;
}

static bool is_idle(PyObject *stream) {
    py.Py_IncRef(stream);
    PyObject *check = py.PyObject_Vectorcall(last_check, &stream, 1, NULL), *is_running = NULL;
    py.Py_DecRef(stream);
    if (check && check != py.none) is_running = py.PyObject_Vectorcall(check, NULL, 0, NULL);
    bool answer = is_running && !py.PyLong_AsUnsignedLongLongMask(is_running);
    py.Py_DecRef(is_running), py.Py_DecRef(check);
    return answer;
}

bool launch_known(const Entry *entry, const Word *arguments) {
    Known *known = repeated(entry, arguments);
    /* Twice, since other threads may run as Python starts to look at the stream. */
    if (!known || !is_idle(known->stream) || !(known = repeated(entry, arguments))) return false;
    (*known->program)(known->program, known->frame);
    PyObject *failed = *known->fault ? latest : NULL;
    py.Py_IncRef(failed);
    end_latest(true);
    if (failed) py.Py_DecRef(py.PyObject_CallMethod(failed, "fail", NULL));
    py.Py_DecRef(failed);
    return true;
}
