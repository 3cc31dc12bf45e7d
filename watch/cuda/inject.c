/* The entry point that the driver calls for CUDA_INJECTION64_PATH, and CUPTI's callback. */
#include "watch/cuda/allocations.h"
#include "watch/cuda/calls.h"
#include "watch/cuda/gate.h"
#include "watch/cuda/ops.h"
#include "watch/cuda/schedule.h"
#include "watch/cuda/symbols.h"

#include <errno.h>
#include <pthread.h>

static const handler *handlers[CUPTI_DRIVER_TRACE_CBID_SIZE];
/* A forked child cannot use its parent's CUDA, and may have been born with our lock held. */
static bool forked;

static void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const handler *h = id < COUNT(handlers) ? handlers[id] : NULL;
    if (h == NULL) {
        return;
    }
    call c = {data->functionParams, data->symbolName, id == h->per_thread_id};
    if (data->callbackSite == CUPTI_API_ENTER) {
        if (depth++ == 0) {
            gate_lock();
            if (h->before != NULL) {
                h->before(&c);
            }
            gate_call_starts();
        }
    } else if (depth == 1) {
        gate_call_ends();
        c.result = *(const CUresult *)data->functionReturnValue;
        if (h->after != NULL && (c.result == CUDA_SUCCESS || h->even_if_it_fails)) {
            h->after(&c);
        }
        gate_unlock();
        depth = 0;
    } else if (depth > 1) {
        depth--;
    }
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *data) {
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        const CUpti_ModuleResourceData *module = data->resourceDescriptor;
        symbols_read(module->pCubin, module->cubinSize);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        depth++;
        gate_lock_within_call();
        context_ends(data->context);
        gate_unlock();
        depth--;
    }
}

static void CUPTIAPI on_event(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void *data) {
    (void)unused;
    int error = errno;
    if (!forked && domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        on_driver_call(id, data);
    } else if (!forked && domain == CUPTI_CB_DOMAIN_RESOURCE) {
        on_resource(id, data);
    }
    errno = error;
}

static void note_fork(void) {
    if (!forked) {
        record_leave_to_parent();
    }
    forked = true;
}

static void record_time(void) {
    if (!forked) {
        text line;
        record_begin(&line, "time");
        record_number(&line, "milliseconds", (uint64_t)(schedule_spent() * 1000));
        record_end(&line);
    }
}

static bool subscribe(CUpti_SubscriberHandle *subscriber) {
    CUptiResult result = driver.cuptiSubscribe(subscriber, on_event, NULL);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ||
        result == CUPTI_ERROR_MAX_LIMIT_REACHED) {
        record_error("a profiler is already attached through CUPTI, which allows only one, so no "
                     "kernel was replayed. Run the program without the profiler");
    } else if (result != CUPTI_SUCCESS) {
        const char *name = NULL;
        driver.cuptiGetResultString(result, &name);
        record_error("CUPTI would not start, so no kernel was replayed: %s",
                     name != NULL ? name : "an unknown error");
    }
    return result == CUPTI_SUCCESS;
}

/* An older CUPTI refuses the newest calls, but none may refuse a plain launch. */
static void enable(CUpti_SubscriberHandle subscriber, const handler *h, CUpti_CallbackId id) {
    handlers[id] = h;
    if (driver.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) !=
            CUPTI_SUCCESS &&
        id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) {
        record_error("CUPTI will not report launches, so no kernel was replayed");
    }
}

/* The program goes on whether or not it can be watched, so this always reports success. */
EXPORTED int InitializeInjection(void);
int InitializeInjection(void) {
    static bool started;
    CUpti_SubscriberHandle subscriber;
    if (started) {
        return 1;
    }
    started = true;
    if (!record_open() || !driver_load() || !subscribe(&subscriber)) {
        return 1;
    }
    site_start();
    pthread_atfork(NULL, NULL, note_fork);
    atexit(record_time);
    const handler *const tables[] = {memory_handlers, copy_handlers, launch_handlers,
                                     graph_handlers};
    for (size_t t = 0; t < COUNT(tables); t++) {
        for (const handler *h = tables[t]; h->id != 0; h++) {
            enable(subscriber, h, h->id);
            if (h->per_thread_id != 0) {
                enable(subscriber, h, h->per_thread_id);
            }
        }
    }
    driver.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                               CUPTI_CBID_RESOURCE_MODULE_LOADED);
    driver.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                               CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    return 1;
}
