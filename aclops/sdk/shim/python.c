/* Finds or starts Python, and leaves the program's threads, signals, locale and exit as they are.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim.h"

#define REBUILD "Write the kit again with `python -m aclops sdk`."

Python py;
static _Atomic Stage stage = ABSENT;
static bool is_ours; /* the program had no Python running */
static char problem[2048];
static pthread_key_t kept_state;

/* It is printed too, since programs ignore the status of aclInit. */
__attribute__((format(printf, 1, 2))) static bool broken(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    fprintf(stderr, "aclops: %s\n", problem);
    stage = BROKEN;
    return false;
}

const char *python_problem(void) { return problem; }

void python_take_error(char *text, size_t size) {
    PyObject *type, *error, *trace;
    bool is_interrupt = py.PyErr_ExceptionMatches(*py.interrupt);
    py.PyErr_Fetch(&type, &error, &trace);
    py.PyErr_NormalizeException(&type, &error, &trace);
    PyObject *shown = error ? py.PyObject_Repr(error) : NULL;
    const char *letters = shown ? py.PyUnicode_AsUTF8AndSize(shown, NULL) : NULL;
    snprintf(text, size, "%s", letters ? letters : "an unknown error");
    py.PyErr_Clear();
    py.Py_DecRef(shown), py.Py_DecRef(type), py.Py_DecRef(error), py.Py_DecRef(trace);
    if (is_interrupt) py.PyErr_SetInterrupt(); /* the host's Ctrl-C is raised when we return */
}

/* Threads */

/* A thread keeps one state, or Python would forget its device and its last error between calls. */
int python_enter(void) {
    if (!py.PyGILState_GetThisThreadState()) {
        py.PyGILState_Ensure();
        pthread_setspecific(kept_state, py.PyEval_SaveThread());
    }
    return py.PyGILState_Ensure();
}

/* Python's own key may have been cleared by now, and then Ensure lends us a second state. */
static void drop_state(void *state) {
    if (python_stage() != RUNNING) return;
    bool is_current = py.PyGILState_GetThisThreadState() == state;
    int gil = py.PyGILState_Ensure();
    if (is_current) {
        py.PyGILState_Release(0); /* PyGILState_LOCKED: it keeps the GIL */
        py.PyGILState_Release(gil);
    } else {
        py.PyThreadState_Clear(state);
        py.PyGILState_Release(gil);
        py.PyThreadState_Delete(state);
    }
}

/* Fork and exit */

static __thread bool is_forking;
static __thread int gil_of_fork;

static void before_fork(void) {
    /* With the GIL, it is Python that forks, and runs its handlers itself. */
    is_forking = python_stage() == RUNNING && !py.PyGILState_Check();
    if (is_forking) {
        gil_of_fork = python_enter();
        py.PyOS_BeforeFork();
    }
}

static void after_fork(void (*handlers)(void)) {
    if (is_forking) {
        handlers();
        py.PyGILState_Release(gil_of_fork);
    }
}

static void in_parent(void) { after_fork(py.PyOS_AfterFork_Parent); }
static void in_child(void) { after_fork(py.PyOS_AfterFork_Child); }

/* Py_FinalizeEx is never called: it hangs if another thread started Python. */
static void at_exit(void) {
    if (python_stage() != RUNNING) return;
    int gil = python_enter();
    py.Py_DecRef(py.PyObject_CallMethod(py.host, "at_exit", NULL));
    py.PyErr_Clear();
    stage = EXITING;
    py.PyGILState_Release(gil);
}

/* Starting */

static bool look_up(void *library) {
#define X(result, name, parameters)                    \
    if (!(*(void **)&py.name = dlsym(library, #name))) \
        return broken("this Python has no %s, so aclops cannot use it", #name);
    PYTHON_FUNCTIONS(X)
#undef X
    py.none = dlsym(library, "_Py_NoneStruct");
    py.interrupt = dlsym(library, "PyExc_KeyboardInterrupt");
    return true;
}

static void set_flag(void *library, const char *name) {
    int *flag = dlsym(library, name);
    if (flag) *flag = 1;
}

static void set_path(void) {
    PyObject *path = py.PyList_New(0);
    for (const char *const *folder = environment.path; *folder; folder++) {
        PyObject *entry = py.PyUnicode_DecodeFSDefault(*folder);
        py.PyList_Append(path, entry);
        py.Py_DecRef(entry);
    }
    py.PySys_SetObject("path", path);
    py.Py_DecRef(path);
}

static void initialise(void *library) {
    char *locale = strdup(setlocale(LC_CTYPE, NULL));
    struct sigaction on_interrupt;
    sigaction(SIGINT, NULL, &on_interrupt);

    set_flag(library, "Py_IgnoreEnvironmentFlag"); /* PYTHONHOME may be meant for another Python */
    set_flag(library, "Py_UTF8Mode");
    py.Py_SetProgramName(environment.wide_python); /* it finds its virtual environment by this */
    py.Py_InitializeEx(0);
    set_path();
    /* The first import of `signal` takes SIGINT, so it has to come while we can undo that. */
    py.Py_DecRef(py.PyImport_ImportModule("signal"));
    py.PyErr_Clear();

    sigaction(SIGINT, &on_interrupt, NULL);
    setlocale(LC_CTYPE, locale);
    free(locale);
    py.PyEval_SaveThread();
    is_ours = true;
}

/* Python would abort the process over these. */
static bool is_installed(void) {
    const char *needed[] = {environment.python, environment.stdlib};
    for (size_t k = 0; k < sizeof needed / sizeof *needed; k++)
        if (access(needed[k], F_OK))
            return broken(
                "the Python environment of this library has gone: there is no %s. " REBUILD,
                needed[k]);
    return true;
}

/* It never waits for the GIL, which a thread that waits for it may hold. */
static void load(void) {
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "Py_IsInitialized")) {
        if (!is_installed()) return;
        if (!(library = dlopen(environment.libpython, RTLD_NOW | RTLD_GLOBAL))) {
            broken("libpython cannot be loaded: %s. " REBUILD, dlerror());
            return;
        }
    }
    if (!look_up(library)) return;
    if (!py.Py_IsInitialized() && is_installed()) initialise(library);
    pthread_key_create(&kept_state, drop_state);
}

static bool cannot_import(void) {
    char error[1024];
    python_take_error(error, sizeof error);
    return stage == ABSENT && broken("aclops cannot be imported in %s: %s. " REBUILD,
                                     is_ours ? environment.python : "this Python", error);
}

/* Several threads may be here, in turns. The references are kept for good. */
static bool connect_to_aclops(void) {
    PyObject *package = py.PyImport_ImportModule("aclops");
    PyObject *version = package ? py.PyObject_GetAttrString(package, "__version__") : NULL;
    const char *found = version ? py.PyUnicode_AsUTF8AndSize(version, NULL) : NULL;
    if (!found) return cannot_import();
    if (strcmp(found, environment.version))
        return stage == ABSENT &&
               broken("this library was made by aclops %s, but its Python has aclops %s. " REBUILD,
                      environment.version, found);
    PyObject *host = py.PyImport_ImportModule("aclops.sdk.host");
    unsigned long long callers = (uintptr_t)native_callers;
    PyObject *interned = host ? py.PyObject_CallMethod(host, "connect", "K", callers) : NULL;
    if (!interned) return cannot_import();
    if (stage != ABSENT) return true;
    py.host = host, py.interned = interned, stage = RUNNING;
    if (is_ours) {
        atexit(at_exit); /* LLVM is loaded by now, so this runs before its statics are destroyed */
        pthread_atfork(before_fork, in_parent, in_child);
    }
    return true;
}

Stage python_stage(void) {
    Stage now = stage;
    return now >= RUNNING && !py.Py_IsInitialized() ? FINALISED : now;
}

Stage python_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (stage == ABSENT) pthread_once(&once, load);
    if (stage == ABSENT) {
        int gil = python_enter();
        connect_to_aclops();
        py.PyGILState_Release(gil);
    }
    return python_stage();
}
