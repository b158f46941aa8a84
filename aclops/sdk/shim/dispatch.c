/* Passes a call to its Python adapter, and keeps the messages of calls that never get there. */
#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shim.h"

#define MAX_FRAMES 256

static __thread const void *current_caller;
static __thread bool has_message; /* it is newer than any that Python holds */
static __thread char message[2304];

void set_message(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    has_message = true;
}

EXPORT const char *aclGetRecentErrMsg(void) {
    static Entry entry = {"aclops.sdk.runtime", "aclGetRecentErrMsg", "", 'u', .late = SERVED};
    Stage stage = python_stage();
    const char *text = NULL;
    if (stage == RUNNING || stage == EXITING) text = dispatch(&entry, NULL, CALLER).p;
    if (has_message) text = message;
    has_message = false;
    return text;
}

/* For the checker: the return addresses that led to this thread's call, from the nearest. */
int native_callers(const void **addresses, int most) {
    if (!current_caller) return 0;
    void *frames[MAX_FRAMES];
    int depth = backtrace(frames, MAX_FRAMES), place = 0, count = 0;
    while (place < depth && frames[place] != current_caller) place++;
    addresses[count++] = current_caller;
    while (++place < depth && count < most) addresses[count++] = frames[place];
    return count;
}

static PyObject *to_python(char letter, Word word) {
    switch (letter) {
    case 'i': return py.PyLong_FromLongLong(word.i);
    case 'u': return py.PyLong_FromUnsignedLongLong(word.u);
    case 'd': return py.PyFloat_FromDouble(word.d);
    case 'b': return py.PyBool_FromLong(word.i);
    }
    if (!word.p) return py.Py_IncRef(py.none), py.none;
    if (letter == 's') return py.PyUnicode_DecodeFSDefault(word.p);
    return descriptor_object(word.u, letter == 'C');
}

static Word from_python(char letter, PyObject *value) {
    if (letter == 'v' || !value) return (Word){0};
    if (letter == 'd' || letter == 'f' || letter == 'F')
        return (Word){.d = py.PyFloat_AsDouble(value)};
    return (Word){.u = py.PyLong_AsUnsignedLongLongMask(value)};
}

static void store(char letter, void *target, Word word) {
    switch (letter) {
    case '1': *(uint8_t *)target = (uint8_t)word.u; break;
    case '2': *(uint16_t *)target = (uint16_t)word.u; break;
    case '4': *(uint32_t *)target = (uint32_t)word.u; break;
    case 'f': *(float *)target = (float)word.d; break;
    default: memcpy(target, &word, sizeof word);
    }
}

/* An adapter returns what goes through the out-pointers, if there are any, and then the result. */
static Word take_results(const Entry *entry, const Word *arguments, PyObject *answer) {
    int outs = 0;
    for (const char *letter = entry->parameters; *letter; letter++) outs += is_out(*letter);
    Word result = from_python(entry->result, outs ? py.PyTuple_GetItem(answer, outs) : answer);
    if (entry->result == 'e' && result.i) return result;
    for (int k = 0, out = 0; out < outs; k++) {
        char letter = entry->parameters[k];
        if (is_out(letter))
            store(letter, (void *)arguments[k].p,
                  from_python(letter, py.PyTuple_GetItem(answer, out++)));
    }
    return result;
}

/* For a null out-pointer, a stale descriptor, or one that Python has refused with an exception. */
static Word refuse(const Entry *entry, int position) {
    PyObject *type, *error, *trace;
    py.PyErr_Fetch(&type, &error, &trace);
    py.PyErr_NormalizeException(&type, &error, &trace);
    PyObject *answer = py.PyObject_CallMethod(py.host, "refuse", "ssiO", entry->library,
                                              entry->name, position, error ? error : py.none);
    Word result = from_python(entry->result, answer);
    py.Py_DecRef(answer), py.Py_DecRef(type), py.Py_DecRef(error), py.Py_DecRef(trace);
    return result;
}

static bool make_adapter(Entry *entry) {
    PyObject *made = py.PyObject_CallMethod(py.host, "adapter", "sss", entry->library, entry->name,
                                            entry->parameters);
    if (!made) return false;
    PyObject *phase = py.PyObject_GetAttrString(made, "phase");
    py.PyErr_Clear();
    entry->phase = phase ? py.PyLong_AsUnsignedLongLongMask(phase) : 0;
    py.Py_DecRef(phase);
    if (entry->phase && !connect_to_phases()) return false;
    entry->adapter = made;
    return true;
}

/* It may leave an exception. */
static Word call_adapter(Entry *entry, const Word *arguments) {
    Word result = {0};
    if (!entry->adapter && !make_adapter(entry)) return result;
    PyObject *values[1 + MAX_PARAMETERS], *answer = NULL;
    int count = 0;
    bool is_done = entry->phase == 2 && launch_known(entry, arguments);
    if (entry->phase == 1) { /* its adapter gets the key before the others */
        if (!(values[count++] = key_of(entry, arguments))) return result;
        is_done = plan_known(entry, arguments, values[0]);
    }
    if (!is_done && !py.PyErr_Occurred()) {
        hand_over_executor();
        int k;
        for (k = 0; entry->parameters[k]; k++) {
            if (is_out(entry->parameters[k])) {
                if (!arguments[k].p) break;
            } else {
                if (!(values[count] = to_python(entry->parameters[k], arguments[k]))) break;
                count++;
            }
        }
        if (entry->parameters[k])
            result = refuse(entry, k);
        else
            answer = py.PyObject_Vectorcall(entry->adapter, values, count, NULL);
    }
    if (answer) result = take_results(entry, arguments, answer);
    py.Py_DecRef(answer);
    while (count) py.Py_DecRef(values[--count]);
    return result;
}

Word dispatch(Entry *entry, const Word *arguments, const void *caller) {
    Stage stage = python_start();
    bool is_served_late = entry->late == SERVED || entry->late == WAITS;
    if (stage != RUNNING && !(stage == EXITING && is_served_late)) {
        if (stage != BROKEN && (entry->late == SKIPPED || entry->late == WAITS)) return (Word){0};
        set_message("%s: %s", entry->name,
                    stage == BROKEN ? python_problem() : "the program is exiting");
        return (Word){.i = entry->failure};
    }
    ignore_leaks(true);
    int gil = python_enter();
    const void *outer_caller = current_caller; /* a callback may have led here */
    current_caller = caller;
    drop_destroyed();
    Word result = call_adapter(entry, arguments);
    if (py.PyErr_Occurred()) {
        char error[1024];
        python_take_error(error, sizeof error);
        set_message("%s: %s", entry->name, error);
        result.i = entry->failure;
    } else if (entry->result == 'e' && result.i) {
        has_message = false;
    }
    current_caller = outer_caller;
    py.PyGILState_Release(gil);
    ignore_leaks(false);
    return result;
}
