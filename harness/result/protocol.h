/* What the supervisor and a worker say to each other: one JSON object a line, on one socket. Both
 * are the same program, so none of this is a public interface.
 *
 * Supervisor, once:
 *   {"backends": [NAME], "plugins": [PATH], "installs": {NAME: DIR}, "device": N,
 *    "exact_allocations": B}
 * Worker, once:
 *   {"ready": {"facts": {KEY: VALUE}, "gpu": {"state", "reason"},
 *              "backends": [{"name", "state", "reason", "device", "plugin", "components",
 *                            "enumerated", "kernels": [...]}]}}
 *   A state is "ready", "absent" (not installed), "broken", or "bad" (a faulty plugin).
 *
 * Supervisor, for each case: an sb_request. It may come while the one before is under way.
 * Worker:
 *   {"start": KERNEL}        a job begins
 *   {"plan": RESULT}         what its result is to hold if the worker dies or hangs
 *   {"result": RESULT}       it has ended. "retire" says that the device is lost
 *   {"done": TEXT}           the request has ended. The text is empty, or says what could not run
 *   {"phase": {"text", "activity", "backend"}}   what to blame a crash on
 *   {"reference": TEXT}      a user's reference runs, on a clock of its own, until the text is
 * empty
 *   {"waiting": B}           stops and starts the job's clock
 *   {"alive": true}          sets that clock back to zero
 *   {"no_memory": TEXT}      the job under way, or else the next one, cannot have its memory
 *   {"facts": {KEY: VALUE}}  adds to the facts of "ready"
 *   {"warning": TEXT}        for the user
 *
 * If the setup has "definitions": true, Python only describes its plugins' ops. After any phases it
 * says {"ops": [DESCRIPTOR]} or {"error": TEXT}, and then answers the questions of
 * harness/case/defined.h. */
#ifndef SB_RESULT_PROTOCOL_H
#define SB_RESULT_PROTOCOL_H

#include "harness/base/tree.h"

/* A phase's "activity", which says who is to blame if the worker ends there. */
typedef enum {
    SB_RUNNING_AS_WRITTEN,
    SB_RUNNING_EXACT_INPUTS,
    SB_RUNNING_RELATED_CASE,
    SB_OPENING_GPU,
    SB_OPENING_BACKEND, /* the one that the phase's "backend" names */
    SB_LOADING_PLUGIN,
    SB_LOADING_WORKER /* into Python */
} sb_activity;

/* A worker's exit status when it has no memory left even for a message. */
enum { SB_WORKER_OUT_OF_MEMORY = 112 };
/* A worker's file descriptors: its end of the socket, a file that the pool's workers lock while
 * they use the GPU, and perhaps the file of sources.h. */
enum { SB_WORKER_SOCKET = 3, SB_WORKER_GPU_LOCK = 4, SB_WORKER_SOURCES = 5 };

typedef struct {
    int socket;
    sb_text received; /* not yet taken as messages */
} sb_channel;

/* False if the other end has gone. */
bool sb_channel_send(sb_channel *channel, const cJSON *message);
/* Also false, with nothing sent, if the message takes over `most` bytes. */
bool sb_channel_send_short(sb_channel *channel, const cJSON *message, size_t most);
/* Waits for some bytes. False if the other end has gone. */
bool sb_channel_read(sb_channel *channel);
/* The next message among the bytes read, or NULL. A line that is not JSON gives an empty object. */
cJSON *sb_channel_take(sb_channel *channel);
void sb_channel_close(sb_channel *channel);

#endif
