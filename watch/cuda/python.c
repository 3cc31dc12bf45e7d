/* The Python line of a launch, through the C API of whatever interpreter the process has. */
#include "watch/cuda/site.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

static struct {
    int (*Py_IsInitialized)(void);
    void *(*PyGILState_GetThisThreadState)(void);
    int (*PyGILState_Check)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyThreadState_GetFrame)(void *);
    void *(*PyFrame_GetBack)(void *);
    void *(*PyFrame_GetCode)(void *);
    int (*PyFrame_GetLineNumber)(void *);
    void *(*PyObject_GetAttrString)(void *, const char *);
    const char *(*PyUnicode_AsUTF8)(void *);
    void (*Py_DecRef)(void *);
    void (*PyErr_Fetch)(void **, void **, void **);
    void (*PyErr_Restore)(void *, void *, void *);
    int (*PyGC_Disable)(void); /* these two came with 3.10 */
    int (*PyGC_Enable)(void);
} py;
static bool have_python;

#define FIND(name) ((py.name = (__typeof__(py.name))dlsym(RTLD_DEFAULT, #name)) != NULL)

void python_start(void) {
    have_python = FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
                  FIND(PyGILState_Check) && FIND(PyGILState_Ensure) && FIND(PyGILState_Release) &&
                  FIND(PyThreadState_GetFrame) && FIND(PyFrame_GetBack) && FIND(PyFrame_GetCode) &&
                  FIND(PyFrame_GetLineNumber) && FIND(PyObject_GetAttrString) &&
                  FIND(PyUnicode_AsUTF8) && FIND(Py_DecRef) && FIND(PyErr_Fetch) &&
                  FIND(PyErr_Restore);
    (void)(FIND(PyGC_Disable) && FIND(PyGC_Enable));
}

static const char *text_of(void *code, const char *attribute) {
    void *value = py.PyObject_GetAttrString(code, attribute);
    const char *chars = value != NULL ? py.PyUnicode_AsUTF8(value) : NULL;
    const char *copy = interned(chars != NULL ? chars : "");
    py.Py_DecRef(value);
    return copy;
}

static bool is_the_users(const char *file) {
    static const char *const others[] = {"-packages/",     "/lib/python3",     "/lib64/python3",
                                         "<frozen ",       "/samebits_watch/", "/torchinductor_",
                                         "<eval_with_key>"};
    for (size_t i = 0; i < COUNT(others); i++) {
        if (strstr(file, others[i]) != NULL) {
            return false;
        }
    }
    return true;
}

static const char *site_of(void *frame, void *code) {
    text site;
    text_open(&site);
    fputs("{\"file\":", site.out);
    put_json_string(site.out, text_of(code, "co_filename"));
    fprintf(site.out, ",\"line\":%d,\"function\":", py.PyFrame_GetLineNumber(frame));
    put_json_string(site.out, text_of(code, "co_name"));
    fputc('}', site.out);
    return text_intern(&site);
}

/* Needs the GIL. A collection could free the GPU's memory behind our back, so none may start. */
static const char *read_frames(void *thread) {
    void *type, *value, *traceback;
    py.PyErr_Fetch(&type, &value, &traceback);
    bool collecting = py.PyGC_Enable != NULL && py.PyGC_Disable();
    const char *site = NULL;
    bool found = false;
    for (void *frame = py.PyThreadState_GetFrame(thread); frame != NULL;) {
        void *code = py.PyFrame_GetCode(frame);
        found = is_the_users(text_of(code, "co_filename"));
        if (found || site == NULL) {
            site = site_of(frame, code);
        }
        void *caller = found ? NULL : py.PyFrame_GetBack(frame);
        py.Py_DecRef(code);
        py.Py_DecRef(frame);
        frame = caller;
    }
    if (collecting) {
        py.PyGC_Enable();
    }
    py.PyErr_Restore(type, value, traceback);
    return site;
}

/* The GIL's holder may be waiting for this thread, so a helper takes it, and we may give up. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t answered;
    void *thread; /* whose frames are wanted; NULL once it is answered or gives up */
    const char *site;
} request = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void *answer(void *unused) {
    int state = py.PyGILState_Ensure();
    pthread_mutex_lock(&request.lock);
    if (request.thread != NULL) {
        request.site = read_frames(request.thread);
        request.thread = NULL;
        pthread_cond_signal(&request.answered);
    }
    pthread_mutex_unlock(&request.lock);
    py.PyGILState_Release(state);
    return unused;
}

static const char *ask_helper(void *thread) {
    pthread_mutex_lock(&request.lock);
    request.thread = thread;
    request.site = NULL;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t helper;
    bool started = pthread_create(&helper, NULL, answer, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_detach(helper);
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += 1;
        while (request.thread != NULL &&
               pthread_cond_timedwait(&request.answered, &request.lock, &limit) == 0) {
        }
    }
    request.thread = NULL;
    const char *site = request.site;
    pthread_mutex_unlock(&request.lock);
    return site;
}

const char *python_site(void) {
    void *thread = have_python && py.Py_IsInitialized() ? py.PyGILState_GetThisThreadState() : NULL;
    if (thread == NULL) {
        return NULL;
    }
    return py.PyGILState_Check() ? read_frames(thread) : ask_helper(thread);
}
