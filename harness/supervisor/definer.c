#include "harness/supervisor/definer.h"

#include "harness/case/defined.h"
#include "harness/supervisor/process.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

struct sb_definer {
    sb_definer *next;
    cJSON *setup;
    double timeout;
    sb_process process;
    sb_message loss; /* why the child ended or hung; it is then not started again */
    cJSON *hello;    /* its first answer: {"ops": [DESCRIPTOR]}, each with its "plugin" */
    sb_op **ops;     /* by descriptor; NULL where another definer has the op */
    size_t op_count;
    char *answer;
};

/* False if the child has gone or the deadline has passed. A process that a plugin forked could
 * keep the socket open, so this also looks at the child itself. */
static bool read_more(sb_process *process, double deadline) {
    struct pollfd socket = {process->channel.socket, POLLIN, 0};
    while (poll(&socket, 1, 100) <= 0) {
        if (sb_now() > deadline || sb_interrupted()) {
            return false;
        }
        if (sb_process_has_ended(process)) {
            shutdown(socket.fd, SHUT_RD);
        }
    }
    return sb_channel_read(&process->channel);
}

/* The next message that is not a phase, or NULL after setting `loss`. */
static cJSON *receive(sb_definer *d, const char *doing) {
    char *phase = sb_strdup(doing);
    double deadline = sb_now() + d->timeout;
    cJSON *message = NULL;
    while (message == NULL) {
        message = sb_channel_take(&d->process.channel);
        if (sb_get(message, "phase") != NULL) {
            free(phase);
            phase = sb_strdup(sb_get_string(sb_get(message, "phase"), "text"));
            deadline = sb_now() + d->timeout;
            cJSON_Delete(message);
            message = NULL;
        } else if (message == NULL && !read_more(&d->process, deadline)) {
            bool late = sb_now() > deadline || sb_interrupted();
            sb_message how = sb_describe_ending(sb_process_stop(&d->process, late ? 0 : 1));
            if (late) {
                sb_say(&how, SB_ERROR, "Python did not answer within %g s", d->timeout);
            }
            sb_say(&d->loss, SB_ERROR, "%s, while %s", how.text, phase);
            break;
        }
    }
    free(phase);
    return message;
}

static cJSON *start(sb_definer *d) {
    const sb_worker_pool pool = {.setup = d->setup, .gpu_lock = -1};
    return sb_process_start(&d->process, &pool, &d->loss) ? receive(d, "starting") : NULL;
}

static const char *ask_for_shapes(void *context, const char *question) {
    sb_definer *d = context;
    if (d->process.pid == 0 && d->loss.text[0] == '\0') {
        cJSON_Delete(start(d));
    }
    cJSON *answer = NULL;
    if (d->process.pid != 0) {
        cJSON *message = cJSON_CreateRaw(question);
        sb_channel_send(&d->process.channel, message);
        cJSON_Delete(message);
        answer = receive(d, "running a reference to find the shapes of its outputs");
    }
    if (answer == NULL) {
        answer = cJSON_CreateObject();
        sb_set_string(answer, "error", d->loss.text);
    }
    free(d->answer);
    d->answer = sb_json_text(answer);
    cJSON_Delete(answer);
    return d->answer;
}

static bool add_op(sb_definer *d, const cJSON *descriptor, sb_message *why) {
    d->ops = sb_grow(d->ops, d->op_count, sizeof(sb_op *));
    sb_op **op = &d->ops[d->op_count++];
    *op = NULL;
    const sb_op *known = sb_op_named(sb_get_string(descriptor, "name"));
    if (known != NULL && sb_is_user_op(known) &&
        sb_get_is(descriptor, "definition", known->definition)) {
        return true;
    }
    char *text = sb_json_text(descriptor);
    sb_message cause;
    *op = sb_define_op(text, &(sb_op_callbacks){ask_for_shapes, NULL, d}, &cause);
    free(text);
    if (*op == NULL || !sb_register_op(*op, &cause)) {
        sb_say(why, SB_ERROR, "bad plugin %s: %s", sb_get_string(descriptor, "plugin"), cause.text);
        return false;
    }
    return true;
}

static cJSON *setup_for(const cJSON *plugins) {
    cJSON *setup = cJSON_CreateObject();
    sb_set_flag(setup, "definitions", true);
    const cJSON *plugin;
    cJSON_ArrayForEach(plugin, plugins) {
        char *file = sb_python_plugin_file(plugin->valuestring);
        if (file != NULL && strchr(plugin->valuestring, '.') != NULL) {
            sb_append_string(sb_array_at(setup, "plugins"), plugin->valuestring);
        }
        free(file);
    }
    return setup;
}

bool sb_define_ops(sb_definer **definers, const cJSON *plugins, double timeout, sb_message *why) {
    sb_rest_definers(*definers);
    sb_definer *d = sb_calloc(1, sizeof *d);
    *d = (sb_definer){*definers, setup_for(plugins), fmax(timeout, SB_LEAST_TIME_FOR_IMPORTS)};
    *definers = d;
    if (!sb_has_python_plugin(d->setup)) {
        return true;
    }
    d->hello = start(d);
    if (sb_get(d->hello, "ops") == NULL) {
        sb_say(why, SB_ERROR, "%s", d->hello ? sb_get_string(d->hello, "error") : d->loss.text);
        return false;
    }
    bool ok = true;
    const cJSON *descriptor;
    cJSON_ArrayForEach(descriptor, sb_get(d->hello, "ops")) {
        ok = ok && add_op(d, descriptor, why);
    }
    return ok;
}

const char *sb_defining_plugin(const sb_definer *definers, const sb_op *op) {
    for (const sb_definer *d = definers; d != NULL && op != NULL; d = d->next) {
        for (size_t i = 0; i < d->op_count; i++) {
            if (d->ops[i] == op) {
                return sb_get_string(cJSON_GetArrayItem(sb_get(d->hello, "ops"), (int)i), "plugin");
            }
        }
    }
    return NULL;
}

void sb_rest_definers(sb_definer *definers) {
    for (sb_definer *d = definers; d != NULL; d = d->next) {
        if (d->process.pid != 0) {
            sb_process_stop(&d->process, SB_PATIENCE);
        }
    }
}

void sb_close_definers(sb_definer *definers) {
    sb_rest_definers(definers);
    while (definers != NULL) {
        sb_definer *d = definers;
        definers = d->next;
        for (size_t i = 0; i < d->op_count; i++) {
            if (d->ops[i] != NULL) {
                sb_undefine_op(d->ops[i]);
            }
        }
        cJSON_Delete(d->setup);
        cJSON_Delete(d->hello);
        free(d->ops);
        free(d->answer);
        free(d);
    }
}
