/* One kernel on one problem, for tests. */
#ifndef SB_TESTS_CUDNN_JOB_H
#define SB_TESTS_CUDNN_JOB_H

#include "reference/op.h"

#include <criterion/criterion.h>

typedef struct {
    sb_spec spec;
    sb_problem problem;
    char variant[100];
    sb_kernel kernel;
    sb_plan plan;
    sb_message why;
    void *data[SB_MAX_TENSORS];
    void *workspace;
    sb_call call;
} job;

/* `text` is "OP/VARIANT SHAPE" and then settings, such as "max_pool/max 2,3,9 kernel=3 x=54,18,2".
 * A tensor's name sets its strides, and `dtype` takes an sb_dtype's number. */
void job_init(job *j, const char *text);
sb_tensor *job_tensor(job *j, const char *name);
sb_status job_prepare(job *j);
/* Gives a prepared job zeroed host memory, and fills `call`. */
void job_allocate(job *j);
void job_free(job *j);

/* Each starts a stand-in, or skips the test. */
void use_stand_in(void);
void use_graph_stand_in(void);

/* Fails the test unless the problem is declined with a reason that contains `reason`. */
void expect_declined(const char *text, const char *reason);

/* Runs a shell command, and gives its output until the next call. */
__attribute__((format(printf, 1, 2))) const char *shell(const char *format, ...);

#define EXPECT_IN(text, part)                                                                      \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        cr_expect(strstr(whole, part), "no \"%s\" in: %s", part, whole);                           \
    } while (0)

#endif
