#include "harness/run/journal.h"

#include "harness/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

bool sb_journal_open(sb_journal *journal, const char *path, sb_message *why) {
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : sb_scratch_file();
    *journal = (sb_journal){0};
    if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        sb_say(why, SB_ERROR, "%s: another run is writing this journal", path);
    } else if (file < 0 || ftruncate(file, 0) != 0 || !(journal->file = fdopen(file, "w"))) {
        sb_say(why, SB_ERROR, "%s: cannot write the journal: %s",
               path ? path : "the temporary folder", strerror(errno));
    }
    if (journal->file == NULL && file >= 0) {
        close(file);
    }
    return journal->file != NULL;
}

void sb_journal_close(sb_journal *journal) {
    if (journal->file != NULL) {
        fclose(journal->file);
    }
    free(journal->results);
    *journal = (sb_journal){0};
}

/* Writes before + item + "}" as one line, and says where the item lies. */
static sb_journal_place write_line(sb_journal *journal, const char *before, const cJSON *item) {
    char *text = sb_json_text(item);
    sb_journal_place place = {0, journal->length + (int64_t)strlen(before), strlen(text)};
    if (journal->error == 0 &&
        (fprintf(journal->file, "%s%s}\n", before, text) < 0 || fflush(journal->file) != 0)) {
        journal->error = errno;
    }
    journal->length = place.offset + (int64_t)place.length + 2;
    free(text);
    return place;
}

void sb_journal_begin(sb_journal *journal, const cJSON *environment) {
    char *before = sb_format("{\"format\":%d,\"environment\":", SB_JOURNAL_FORMAT);
    write_line(journal, before, environment);
    free(before);
}

void sb_journal_start(sb_journal *journal, const char *case_name, const char *kernel) {
    cJSON *job = cJSON_CreateObject();
    sb_set_string(job, "case", case_name);
    sb_set_string(job, "kernel", kernel);
    write_line(journal, "{\"start\":", job);
    cJSON_Delete(job);
}

void sb_journal_index(sb_journal *journal, sb_journal_place place) {
    journal->results = sb_grow(journal->results, journal->count, sizeof place);
    journal->results[journal->count++] = place;
    journal->sorted = false;
}

void sb_journal_result(sb_journal *journal, size_t rank, const cJSON *result) {
    sb_journal_place place = write_line(journal, "{\"result\":", result);
    if (journal->error == 0) {
        place.rank = rank;
        sb_journal_index(journal, place);
    }
}

static int by_rank_then_time(const void *left, const void *right) {
    const sb_journal_place *a = left;
    const sb_journal_place *b = right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->offset > b->offset) - (a->offset < b->offset);
}

cJSON *sb_journal_read(sb_journal *journal, size_t n) {
    if (!journal->sorted) {
        qsort(journal->results, journal->count, sizeof *journal->results, by_rank_then_time);
        journal->sorted = true;
    }
    const sb_journal_place *place = &journal->results[n];
    char *text = sb_calloc(place->length + 1, 1);
    bool read =
        pread(fileno(journal->file), text, place->length, place->offset) == (ssize_t)place->length;
    cJSON *result = read ? cJSON_Parse(text) : NULL;
    free(text);
    if (result == NULL && journal->error == 0) {
        journal->error = EIO;
    }
    return result;
}

cJSON *sb_journal_read_case(sb_journal *journal, size_t *next) {
    cJSON *results = cJSON_CreateArray();
    size_t first = *next;
    do {
        cJSON_AddItemToArray(results, sb_journal_read(journal, *next));
    } while (++*next < journal->count &&
             journal->results[*next].rank == journal->results[first].rank);
    return results;
}
