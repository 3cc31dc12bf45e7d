/* Small helpers. This library lives in other people's programs, so it uses none of the harness. */
#ifndef SB_WATCH_SUPPORT_H
#define SB_WATCH_SUPPORT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A growing array. Start from {0}. */
/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression): the items may be pointers */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define APPEND(list, ...)                                                                          \
    ((list).items = with_room((list).items, (list).count, &(list).capacity, sizeof *(list).items), \
     (list).items[(list).count++] = __VA_ARGS__)
#define CLEAR(list) (free((list).items), memset(&(list), 0, sizeof(list)))
/* NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression) */

typedef LIST(uint64_t) address_list;

__attribute__((returns_nonnull)) void *with_room(void *items, size_t count, size_t *capacity,
                                                 size_t size);
__attribute__((returns_nonnull)) void *zeroed(size_t count, size_t size);

/* The one copy of this text, which lasts as long as the process. Any thread may call it. */
__attribute__((returns_nonnull)) const char *interned(const char *string);

/* A text that is written with stdio. */
typedef struct {
    FILE *out;
    char *chars;
    size_t length;
} text;

void text_open(text *writing);
/* Closes it, and returns it interned. */
const char *text_intern(text *writing);
void put_json_string(FILE *out, const char *string);

/* Seconds on a monotonic clock. */
double now(void);

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t greatest(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline void *as_pointer(uint64_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
