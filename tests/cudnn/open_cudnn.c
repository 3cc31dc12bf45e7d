/* Loads the cuDNN in a folder, or the system's, and prints the outcome. The library path is fixed
 * when a process starts, so the loader's tests need a program of their own. */
#include "kernels/cudnn/install.h"

int main(int argc, char **argv) {
    static const char *const names[] = {"ok", "unsupported", "error", "out of memory"};
    sb_cudnn_install install;
    sb_message why;
    sb_status status = sb_cudnn_load(argc > 1 ? argv[1] : NULL, &install, &why);
    if (status == SB_OK) {
        sb_say(&why, status, "%s in %s", install.version, install.folder);
    }
    printf("%s: %s\n", names[status], why.text);
    return 0;
}
