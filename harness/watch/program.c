#include "harness/watch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

/* The signal state that we were given, and that the program is to have. */
typedef struct {
    sigset_t mask;
    struct sigaction on_child;
} signal_state;

static void restore(const signal_state *given) {
    sigaction(SIGCHLD, &given->on_child, NULL);
    sigprocmask(SIG_SETMASK, &given->mask, NULL);
}

/* In the child. If the program cannot be started, errno is written to `errors`. */
static void become(const sb_strings *command, const signal_state *given, int errors) {
    char **words = sb_calloc(command->count + 1, sizeof *words);
    memcpy(words, command->items, command->count * sizeof *words);
    /* SIGKILL cannot be passed on by hand. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore(given);
    execvp(words[0], words);
    int error = errno;
    _exit(write(errors, &error, sizeof error) < 0 ? 126 : 127);
}

/* The terminal signals the whole process group, so the program has those signals already. A hangup
 * is the exception, as it goes to the session's leader alone. */
static bool is_for_program(const siginfo_t *signal, pid_t program) {
    if (signal->si_code == SI_KERNEL) {
        return signal->si_signo == SIGHUP && getsid(0) == getpid();
    }
    return signal->si_signo != SIGCHLD && signal->si_pid != program;
}

static int wait_for(pid_t program, const sigset_t *awaited) {
    int status = 0;
    while (waitpid(program, &status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(awaited, &signal) > 0 && is_for_program(&signal, program)) {
            kill(program, signal.si_signo);
        }
    }
    /* A signal that ended the program must not end us too, before the report is written. */
    while (sigtimedwait(awaited, NULL, &(struct timespec){0}) > 0) {
    }
    return status;
}

/* Returns 0, or the errno of why the program did not start. */
static int start_and_wait(const sb_strings *command, const signal_state *given,
                          const sigset_t *awaited, int *status) {
    int errors[2];
    if (pipe2(errors, O_CLOEXEC) != 0) {
        return errno;
    }
    pid_t program = fork();
    if (program == 0) {
        become(command, given, errors[1]);
    }
    int error = program < 0 ? errno : 0;
    close(errors[1]);
    if (program > 0) {
        error = read(errors[0], &error, sizeof error) > 0 ? error : 0;
        *status = wait_for(program, awaited);
    }
    close(errors[0]);
    return error;
}

bool sb_run_program(const sb_strings *command, int *status, sb_message *why) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < SB_COUNT(passed_on); i++) {
        sigaddset(&awaited, passed_on[i]);
    }
    signal_state given;
    sigprocmask(SIG_BLOCK, &awaited, &given.mask);
    /* A child's status is lost while SIGCHLD is ignored. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &given.on_child);
    int error = start_and_wait(command, &given, &awaited, status);
    restore(&given);
    sb_say(why, SB_ERROR, "cannot run %s: %s", command->items[0], strerror(error));
    return error == 0;
}
