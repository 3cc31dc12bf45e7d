#include "harness/base/file.h"

#include "harness/base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool sb_is_standard_output(const char *path) {
    return path != NULL && sb_is_same_file(path, "/dev/stdout");
}

static bool is_special(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static bool cannot_write(const char *path, int error, sb_message *why) {
    sb_say(why, SB_ERROR, "%s: cannot write: %s", path, strerror(error));
    return false;
}

static char *target_of(const char *path) {
    char *resolved = realpath(path, NULL);
    return resolved ? resolved : sb_strdup(path);
}

static char *folder_of(const char *path) {
    char *copy = sb_strdup(path);
    char *folder = sb_format("%s/", dirname(copy));
    free(copy);
    return folder;
}

bool sb_can_write(const char *path, sb_message *why) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT) {
        return cannot_write(path, errno, why);
    }
    if (exists ? S_ISDIR(status.st_mode) : path[0] != '\0' && path[strlen(path) - 1] == '/') {
        return cannot_write(path, EISDIR, why);
    }
    if (sb_is_standard_output(path)) {
        return true;
    }
    /* Renaming would replace a file that its owner has made read-only. */
    int error = exists && access(path, W_OK) != 0 ? errno : 0;
    if (error == 0 && !is_special(path)) {
        char *target = target_of(path);
        char *folder = folder_of(target);
        error = access(folder, W_OK) == 0 ? 0 : errno;
        free(folder);
        free(target);
    }
    return error == 0 || cannot_write(path, error, why);
}

/* Gives the nameless `file` a name beside the target, or with -1 makes a new file so named. Runs
 * on different machines may share a folder and a process id, so a name that is taken is skipped. */
static int take_name(sb_draft *draft, int file) {
    char *folder = folder_of(draft->target);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    int named = -1;
    int error = EEXIST;
    for (int attempt = 0; named < 0 && error == EEXIST; attempt++) {
        char *name = sb_format("%s.samebits-%ld-%d.part", folder, (long)getpid(), attempt);
        if (file < 0) {
            named = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        } else if (linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0) {
            named = file;
        }
        error = errno;
        if (named < 0) {
            free(name);
        } else {
            draft->name = name;
        }
    }
    free(folder);
    errno = error;
    return named;
}

/* Where the file system allows it the draft has no name at first, so a kill leaves no litter. */
static FILE *open_beside(sb_draft *draft) {
    char *folder = folder_of(draft->target);
    int file = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    free(folder);
    file = file >= 0 ? file : take_name(draft, -1);
    struct stat status;
    if (file >= 0 && stat(draft->target, &status) == 0) {
        fchmod(file, status.st_mode & 0777);
    }
    FILE *out = file >= 0 ? fdopen(file, "w") : NULL;
    if (out == NULL && file >= 0) {
        close(file);
    }
    return out;
}

bool sb_draft_open(sb_draft *draft, const char *path, sb_message *why) {
    *draft = (sb_draft){.path = path};
    if (!sb_can_write(path, why)) {
        return false;
    }
    if (sb_is_standard_output(path)) {
        draft->out = stdout;
    } else if (is_special(path)) {
        draft->out = fopen(path, "we");
    } else {
        draft->target = target_of(path);
        draft->out = open_beside(draft);
    }
    if (draft->out == NULL) {
        cannot_write(path, errno, why);
        sb_draft_discard(draft);
        return false;
    }
    return true;
}

static bool put_in_place(sb_draft *draft) {
    int file = fileno(draft->out);
    if (fsync(file) != 0 || (draft->name == NULL && take_name(draft, file) < 0) ||
        rename(draft->name, draft->target) != 0) {
        return false;
    }
    free(draft->name);
    draft->name = NULL;
    return true;
}

bool sb_draft_commit(sb_draft *draft, sb_message *why) {
    bool written = fflush(draft->out) == 0 && !ferror(draft->out) &&
                   (draft->target == NULL || put_in_place(draft));
    if (!written) {
        cannot_write(draft->path, errno ? errno : EIO, why);
    }
    sb_draft_discard(draft);
    return written;
}

void sb_draft_discard(sb_draft *draft) {
    if (draft->out != NULL && draft->out != stdout) {
        fclose(draft->out);
    }
    if (draft->name != NULL) {
        unlink(draft->name);
    }
    free(draft->name);
    free(draft->target);
    *draft = (sb_draft){0};
}

sb_digest sb_digest_of_file(const char *path) {
    sb_digest digest = {""};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (file >= 0 && fstat(file, &status) == 0) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (bytes != MAP_FAILED) {
            digest = sb_digest_of(bytes, (size_t)status.st_size);
            munmap(bytes, (size_t)status.st_size);
        }
    }
    if (file >= 0) {
        close(file);
    }
    return digest;
}

int sb_scratch_file(void) {
    const char *folder = getenv("TMPDIR");
    char *path = sb_format("%s/samebits-XXXXXX", folder && folder[0] ? folder : "/tmp");
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0) {
        unlink(path);
    }
    free(path);
    /* A container may have no folder that can be written. */
    return file >= 0 ? file : memfd_create("samebits", MFD_CLOEXEC);
}
