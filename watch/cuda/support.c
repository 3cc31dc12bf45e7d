#include "watch/cuda/support.h"

#include <pthread.h>
#include <search.h>
#include <time.h>

static void *needed(void *memory) {
    if (memory == NULL) {
        fputs("samebits watch: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *with_room(void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) {
        return items;
    }
    *capacity = 2 * count + 8;
    return needed(reallocarray(items, *capacity, size));
}

void *zeroed(size_t count, size_t size) {
    return needed(calloc(greatest(count, 1), greatest(size, 1)));
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(a, b);
}

const char *interned(const char *string) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *texts;
    pthread_mutex_lock(&lock);
    char **found = tfind(string, &texts, compare_texts);
    if (found == NULL) {
        found = needed(tsearch(needed(strdup(string)), &texts, compare_texts));
    }
    const char *copy = *found;
    pthread_mutex_unlock(&lock);
    return copy;
}

void text_open(text *writing) {
    writing->out = needed(open_memstream(&writing->chars, &writing->length));
}

const char *text_intern(text *writing) {
    fclose(writing->out);
    const char *copy = interned(writing->chars);
    free(writing->chars);
    return copy;
}

void put_json_string(FILE *out, const char *string) {
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)string; *c != 0; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\') {
            fprintf(out, "\\u%04x", *c);
        } else {
            fputc(*c, out);
        }
    }
    fputc('"', out);
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
