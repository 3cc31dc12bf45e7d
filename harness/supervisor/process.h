/* A worker's process: starting it, sending to it, and ending it. */
#ifndef SB_SUPERVISOR_PROCESS_H
#define SB_SUPERVISOR_PROCESS_H

#include "harness/supervisor/worker_pool.h"

typedef struct {
    pid_t pid; /* 0 if it is not running */
    sb_channel channel;
} sb_process;

enum { SB_PATIENCE = 10 }; /* the seconds that a worker gets to end by itself */
/* --timeout cuts a plugin's first loading, but importing a framework takes seconds. */
enum { SB_LEAST_TIME_FOR_IMPORTS = 20 };

/* Starts a worker for this pool, and sends it the pool's setup. */
bool sb_process_start(sb_process *process, const sb_worker_pool *pool, sb_message *why);
/* False, with nothing sent, if the request takes over `most` bytes. */
bool sb_process_send(sb_process *process, const sb_request *request, size_t most);
bool sb_process_has_ended(const sb_process *process);
/* Gives the process `patience` seconds to end, kills what is left of its process group, and returns
 * its wait status. */
int sb_process_stop(sb_process *process, double patience);

/* command.c: adds the words of the command that starts a worker. It runs this program, unless
 * `setup` has a Python plugin. Then it runs the user's interpreter, which loads the worker as a
 * library, so that the plugin sees exactly the packages that it would in a script. */
bool sb_worker_command(sb_strings *command, const cJSON *setup, sb_message *why);
/* Adds the words that start the user's interpreter on worker.py, up to its argument LIBRARY. */
bool sb_python_command(sb_strings *command, sb_message *why);
/* The worker's LD_LIBRARY_PATH, for the caller to free; or NULL if it is ours. Under pip, NVIDIA's
 * wheels come after the user's folders, and so before the system's. */
char *sb_worker_library_path(const cJSON *setup);
bool sb_has_python_plugin(const cJSON *setup);

/* ending.c: what a wait status says about why a worker ended. */
typedef enum {
    SB_END_CRASHED,
    SB_END_STARVED, /* it ran out of memory, or got the signal that Linux sends for that */
    SB_END_KILLED   /* from outside */
} sb_ending;

sb_ending sb_ending_of(int status);
/* Such as "the worker exited with status 1". */
sb_message sb_describe_ending(int status);

#endif
