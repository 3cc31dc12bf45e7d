/* The loader, on installs that each test builds in a folder of its own. */
#include "tests/cudnn/job.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static char root[] = "/tmp/samebits-cudnn-XXXXXX";

static void enter(void) {
    cr_assert(mkdtemp(root) && chdir(root) == 0);
    /* Some tests preload a library, which then comes before the sanitizer's. */
    setenv("ASAN_OPTIONS", "abort_on_error=1:verify_asan_link_order=0", 1);
}

static void leave(void) {
    shell("rm -r %s", root);
}

TestSuite(install, .init = enter, .fini = leave, .timeout = 60);

static void install(const char *folder) {
    shell("mkdir -p %s && for part in '' _graph _ops _cnn _heuristic _engines_precompiled "
          "_engines_runtime_compiled; do cp '" FAKE_CUDNN "' %s/libcudnn$part.so.9; done",
          folder, folder);
}

static const char *load(const char *environment, const char *folder) {
    return shell("%s '" OPEN_CUDNN "' %s", environment, folder);
}

Test(install, is_found_in_each_kind_of_prefix) {
    static const char *const folders[][2] = {{"plain", "plain"},
                                             {"conda", "conda/lib"},
                                             {"toolkit", "toolkit/lib64"},
                                             {"site-packages", "site-packages/nvidia/cudnn/lib"}};
    for (int i = 0; i < 4; i++) {
        install(folders[i][1]);
        const char *outcome = load("", folders[i][0]);
        EXPECT_IN(outcome, "ok: 9.7.2 in /");
        EXPECT_IN(outcome, folders[i][1]);
    }
}

Test(install, the_chosen_folder_beats_the_library_path) {
    install("chosen");
    install("other");
    EXPECT_IN(load("LD_LIBRARY_PATH=other", "chosen"), "/chosen\n");
    EXPECT_IN(load("LD_LIBRARY_PATH=other", ""), "/other\n");
}

Test(install, nvrtcs_builtins_come_from_the_wheel_beside_it) {
    install("nvidia/cudnn/lib");
    shell("mkdir -p nvidia/cu13/lib && cp '" FAKE_CUDNN
          "' nvidia/cu13/lib/libnvrtc-builtins.so.13.0");
    EXPECT_IN(load("LD_DEBUG=files", "nvidia/cudnn 2>&1 | grep 'calling init.*builtins'"),
              "/cu13/lib/libnvrtc-builtins.so.13.0");
}

Test(install, a_folder_without_cudnn_9_is_an_error) {
    EXPECT_IN(load("", "absent"), "error: cuDNN folder absent: No such file");
    EXPECT_IN(load("", "."), "error: no libcudnn.so.9 in .");
    shell("touch libcudnn.so.8");
    EXPECT_IN(load("", "."), "error: . has cuDNN 8");
    EXPECT_IN(load("", "libcudnn.so.8"), "error: libcudnn.so.8 is not a folder");
    install("renamed");
    EXPECT_IN(load("FAKE_VERSION=8907", "renamed"), "its version is 8907");
}

Test(install, a_missing_part_is_not_taken_from_elsewhere) {
    install("partial");
    install("whole");
    shell("rm partial/libcudnn_heuristic.so.9");
    EXPECT_IN(load("LD_LIBRARY_PATH=whole", "partial"), "libcudnn_heuristic.so.9 is missing");
    EXPECT_IN(load("LD_LIBRARY_PATH=partial:whole", ""), "error: the cuDNN in");
}

Test(install, a_damaged_part_is_an_error_and_no_crash) {
    install("a");
    shell("truncate -s 5000 a/libcudnn_ops.so.9");
    EXPECT_IN(load("", "a"), "libcudnn_ops.so.9 is cut short");
    shell("echo text > a/libcudnn_ops.so.9");
    EXPECT_IN(load("", "a"), "is broken: ");
    install("a");
    shell("echo 'int unrelated;' | " COMPILER " -shared -x c - -o a/libcudnn_cnn.so.9");
    EXPECT_IN(load("", "a"), "it has no cudnnOpsVersionCheck");
    shell("echo text > a/libcudnn.so.9");
    EXPECT_IN(load("LD_LIBRARY_PATH=a", ""), "error: the system's cuDNN is broken");
}

Test(install, mixtures_are_refused) {
    install("a");
    install("b");
    EXPECT_IN(load("LD_PRELOAD=b/libcudnn_graph.so.9", "a"), "error: mixed cuDNN installs");
    EXPECT_IN(load("FAKE_VERSION_CHECK=1002", "a"), "error: mixed cuDNN versions");
    shell("cd a; cp libcudnn.so.9 libcudnn_new.so.9.7.2; "
          "ln -s libcudnn_new.so.9.7.2 libcudnn_new.so.9");
    EXPECT_IN(load("", "a"), "ok: 9.7.2");
    EXPECT_IN(load("FAKE_VERSION=90800", "a"), "libcudnn_new.so.9.7.2 is not from 9.8.0");
    shell("ln -sf ../b/libcudnn_ops.so.9 a/");
    EXPECT_IN(load("", "a"), "/a is in use, but libcudnn_ops.so.9 comes from");
}

Test(install, a_system_without_cudnn_is_unsupported) {
    Dl_info linker;
    cr_assert(dladdr((void *)getauxval(AT_BASE), &linker)); // NOLINT(performance-no-int-to-ptr)
    const char *command = "%s --inhibit-cache --library-path . '" OPEN_CUDNN "'";
    const char *outcome = shell(command, linker.dli_fname);
    if (strncmp(outcome, "ok", 2) == 0) {
        cr_skip_test("this system's cuDNN is in a folder that is always searched");
    }
    EXPECT_IN(outcome, "unsupported: cuDNN 9 is not installed");
    shell("cp '" FAKE_CUDNN "' libcudnn.so.8");
    EXPECT_IN(shell(command, linker.dli_fname), "error: the system has cuDNN 8");
}
