/* What the generated stubs and the parts of the shim share. None of it is exported. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)
#define MAX_PARAMETERS 64
#define MAX_KEY 4096

/* Python.h is not needed: every object is opaque, and every function is looked up. */
typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

/* An argument or a result. A struct that is passed by value travels as its address. */
typedef union {
    int64_t i;
    uint64_t u;
    double d;
    const void *p;
} Word;

/* What a call does once the program has begun to exit. */
typedef enum {
    REFUSED, /* it may compile a kernel, and LLVM's statics have been destroyed */
    SERVED,  /* if Python is still there */
    WAITS,   /* it is served if Python is still there, and else has nothing to wait for */
    SKIPPED, /* it succeeds, as it would only release what the process is about to lose */
} Late;

/* One function of a library. Its letters are:
 *   parameters   i signed, u unsigned or an address, d real, b bool, s string, D descriptor,
 *                C descriptor that the call changes
 *   out-pointers 1, 2, 4 and 8 to integers of so many bytes, f to a float, F to a double
 *   the result   e status, u integer or address, d real, v none
 */
typedef struct {
    const char *library; /* the Python module that serves it */
    const char *name;
    const char *parameters;
    char result;
    Late late;
    int64_t failure;   /* its result if Python cannot answer */
    PyObject *adapter; /* made on first use */
    int phase;         /* of an operator, or 0 */
} Entry;

static inline bool is_out(char letter) { return letter <= '8' || letter == 'f' || letter == 'F'; }

/* The environment that built the kit. The generated file defines it. */
typedef struct {
    const char *version;
    const char *python;
    const wchar_t *wide_python;
    const char *libpython;
    const char *stdlib;
    const char *const *path; /* sys.path, ending with a null */
} Environment;

extern const Environment environment;
size_t scalar_size(int data_type); /* generated too; 0 if a scalar cannot have the type */

/* python.c */

#define PYTHON_FUNCTIONS(X)                                                          \
    X(int, Py_IsInitialized, (void))                                                 \
    X(void, Py_InitializeEx, (int))                                                  \
    X(void, Py_SetProgramName, (const wchar_t *))                                    \
    X(void, Py_IncRef, (PyObject *))                                                 \
    X(void, Py_DecRef, (PyObject *))                                                 \
    X(int, PyGILState_Check, (void))                                                 \
    X(int, PyGILState_Ensure, (void))                                                \
    X(void, PyGILState_Release, (int))                                               \
    X(PyThreadState *, PyGILState_GetThisThreadState, (void))                        \
    X(PyThreadState *, PyEval_SaveThread, (void))                                    \
    X(void, PyThreadState_Clear, (PyThreadState *))                                  \
    X(void, PyThreadState_Delete, (PyThreadState *))                                 \
    X(void, PyOS_BeforeFork, (void))                                                 \
    X(void, PyOS_AfterFork_Parent, (void))                                           \
    X(void, PyOS_AfterFork_Child, (void))                                            \
    X(PyObject *, PyImport_ImportModule, (const char *))                             \
    X(int, PySys_SetObject, (const char *, PyObject *))                              \
    X(PyObject *, PyObject_GetAttr, (PyObject *, PyObject *))                        \
    X(PyObject *, PyObject_GetAttrString, (PyObject *, const char *))                \
    X(PyObject *, PyObject_CallMethod, (PyObject *, const char *, const char *, ...)) \
    X(PyObject *, PyObject_Vectorcall, (PyObject *, PyObject **, size_t, PyObject *)) \
    X(PyObject *, PyObject_Repr, (PyObject *))                                       \
    X(PyObject *, PyErr_Occurred, (void))                                            \
    X(int, PyErr_ExceptionMatches, (PyObject *))                                     \
    X(void, PyErr_Fetch, (PyObject **, PyObject **, PyObject **))                    \
    X(void, PyErr_NormalizeException, (PyObject **, PyObject **, PyObject **))       \
    X(void, PyErr_Clear, (void))                                                     \
    X(void, PyErr_SetInterrupt, (void))                                              \
    X(PyObject *, PyBool_FromLong, (long))                                           \
    X(PyObject *, PyLong_FromLongLong, (long long))                                  \
    X(PyObject *, PyLong_FromUnsignedLongLong, (unsigned long long))                 \
    X(unsigned long long, PyLong_AsUnsignedLongLongMask, (PyObject *))               \
    X(PyObject *, PyFloat_FromDouble, (double))                                      \
    X(double, PyFloat_AsDouble, (PyObject *))                                        \
    X(PyObject *, PyBytes_FromStringAndSize, (const char *, ptrdiff_t))              \
    X(char *, PyBytes_AsString, (PyObject *))                                        \
    X(char *, PyByteArray_AsString, (PyObject *))                                    \
    X(PyObject *, PyUnicode_DecodeFSDefault, (const char *))                         \
    X(const char *, PyUnicode_AsUTF8AndSize, (PyObject *, ptrdiff_t *))              \
    X(PyObject *, PyTuple_GetItem, (PyObject *, ptrdiff_t))                          \
    X(PyObject *, PyList_New, (ptrdiff_t))                                           \
    X(int, PyList_Append, (PyObject *, PyObject *))                                  \
    X(ptrdiff_t, PyList_Size, (PyObject *))                                          \
    X(int, PyDict_SetItem, (PyObject *, PyObject *, PyObject *))                     \
    X(PyObject *, PyDict_GetItem, (PyObject *, PyObject *))

typedef struct {
#define X(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(X)
#undef X
    PyObject *none, **interrupt;
    PyObject *host, *interned; /* aclops.sdk.host, and its descriptors by their records */
} Python;

extern Python py;

typedef enum { ABSENT, BROKEN, RUNNING, EXITING, FINALISED } Stage;

Stage python_stage(void);
Stage python_start(void);
const char *python_problem(void); /* why it is BROKEN */
int python_enter(void);           /* takes the GIL, for PyGILState_Release */
void python_take_error(char *text, size_t size);

/* leaks.c */

void ignore_leaks(bool starts); /* of what this thread allocates. It may be nested */
void show_arenas(void *python); /* before Python starts */

/* dispatch.c */

Word dispatch(Entry *entry, const Word *arguments, const void *caller);
int native_callers(const void **addresses, int most);
void set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* known.c. These need the GIL. */

/* What tells one call from another. */
typedef struct {
    size_t size;
    char bytes[MAX_KEY];
} Key;

bool key_add(Key *key, const void *start, size_t bytes); /* says whether they fit */
/* The call and the contents of its arguments, as bytes. None if they are too long, or bad. */
PyObject *key_of(const Entry *entry, const Word *arguments);
bool connect_to_phases(void);
/* These two say whether they have served the call. */
bool plan_known(const Entry *entry, const Word *arguments, PyObject *key);
bool launch_known(const Entry *entry, const Word *arguments);
void hand_over_executor(void); /* before any adapter, which may be given it */

/* descriptors.c. These need the GIL. */

PyObject *descriptor_object(uint64_t handle, bool will_change);
bool key_add_descriptor(Key *key, uint64_t handle);
void drop_destroyed(void);
