#include "harness/supervisor/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Runs in the child. The worker gets a process group, so that Ctrl-C reaches only the supervisor
 * and a kill reaches whatever a plugin started; and it dies with the supervisor. */
static void become_worker(int socket, const sb_worker_pool *pool, pid_t supervisor,
                          char *const *argv) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTTOU, SIG_IGN);
    /* srun passes Ctrl-C to every process, and Python would make it the kernel's exception. */
    signal(SIGINT, SIG_IGN);
    /* A descriptor may have the number that another needs, so all get higher ones first. */
    socket = fcntl(socket, F_DUPFD_CLOEXEC, SB_WORKER_SOURCES + 1);
    int gpu_lock = fcntl(pool->gpu_lock, F_DUPFD_CLOEXEC, SB_WORKER_SOURCES + 1);
    if (pool->sources != NULL) {
        dup2(fcntl(pool->sources->file, F_DUPFD_CLOEXEC, SB_WORKER_SOURCES + 1), SB_WORKER_SOURCES);
    }
    dup2(socket, SB_WORKER_SOCKET);
    dup2(gpu_lock, SB_WORKER_GPU_LOCK);
    /* What a plugin prints must not land in a report on standard output. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    char *library_path = sb_worker_library_path(pool->setup);
    if (library_path != NULL) {
        setenv("LD_LIBRARY_PATH", library_path, 1);
    }
    if (getppid() == supervisor) {
        execvp(argv[0], argv);
    }
    _exit(127);
}

bool sb_process_start(sb_process *process, const sb_worker_pool *pool, sb_message *why) {
    sb_strings command = {0};
    for (const char *const *word = pool->wrapper; word != NULL && *word != NULL; word++) {
        sb_strings_add(&command, *word);
    }
    if (!sb_worker_command(&command, pool->setup, why)) {
        sb_strings_free(&command);
        return false;
    }
    command.items = sb_grow(command.items, command.count, sizeof *command.items);
    command.items[command.count] = NULL;
    /* Threads that spin between loops would take the cores from the other workers. */
    setenv("OMP_WAIT_POLICY", "passive", 0);
    if (pool->sources != NULL) {
        setenv(SB_SOURCES_VARIABLE, "1", 1);
    } else {
        unsetenv(SB_SOURCES_VARIABLE);
    }

    /* If our parent ignored this signal, Linux would discard the worker's exit status. */
    signal(SIGCHLD, SIG_DFL);

    int sockets[2] = {-1, -1};
    pid_t supervisor = getpid();
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 ? fork() : -1;
    if (pid == 0) {
        become_worker(sockets[1], pool, supervisor, (char *const *)command.items);
    }
    if (pid < 0) {
        sb_say(why, SB_ERROR, "cannot start a worker: %s", strerror(errno));
        close(sockets[0]);
    } else {
        setpgid(pid, pid);
        process->pid = pid;
        process->channel = (sb_channel){.socket = sockets[0]};
        sb_channel_send(&process->channel, pool->setup);
    }
    close(sockets[1]);
    sb_strings_free(&command);
    return pid > 0;
}

bool sb_process_send(sb_process *process, const sb_request *request, size_t most) {
    cJSON *message = sb_schema_write(&sb_request_schema, request);
    bool sent = sb_channel_send_short(&process->channel, message, most);
    cJSON_Delete(message);
    return sent;
}

bool sb_process_has_ended(const sb_process *process) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid == process->pid;
}

int sb_process_stop(sb_process *process, double patience) {
    sb_channel_close(&process->channel);
    for (double until = sb_now() + patience; !sb_process_has_ended(process) && sb_now() < until;) {
        usleep(500);
    }
    /* Until it is reaped, its number cannot belong to another process. */
    kill(-process->pid, SIGKILL);
    int status = 0;
    while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR) {
    }
    process->pid = 0;
    return status;
}
