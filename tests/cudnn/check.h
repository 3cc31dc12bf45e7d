/* Running a kernel on the stand-in, and comparing it with the reference. */
#ifndef SB_TESTS_CUDNN_CHECK_H
#define SB_TESTS_CUDNN_CHECK_H

#include "tests/cudnn/job.h"

/* ONE_ODD gives one tensor a random layout, and leaves the others as written. */
typedef enum { AS_WRITTEN, CHANNELS_LAST, RANDOM_LAYOUT, ONE_ODD } layout;

/* Whether the problem, given as for job_init, was accepted. If so, it must match the reference. */
bool check_in(layout kind, const char *text);
bool check(const char *text); /* in a random layout */

/* A random number below `limit`. */
int draw(int limit);

/* Appends " KEY" and a list of random numbers, and gives the new end. */
char *add_list(char *end, const char *key, int count, int low, int high);

#endif
