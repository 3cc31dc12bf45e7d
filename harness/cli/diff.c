/* samebits diff */
#include "harness/cli/upgrade.h"

#include "harness/case/json.h"
#include "harness/cli/watch.h"
#include "harness/result/libraries.h"
#include "harness/upgrade/change.h"
#include "harness/upgrade/diff.h"
#include "harness/upgrade/show.h"

static bool refuse_word(const char *option, const char *word, const char *const *words,
                        const char *choices, sb_message *why) {
    const char *near = sb_find_word(word, words) < 0 ? sb_nearest_word(word, words) : NULL;
    sb_say(why, SB_ERROR, "%s takes %s, not \"%s\"%s%s%s", option, choices, word,
           near ? "; did you mean " : "", near ? near : "", near ? "?" : "");
    return false;
}

static bool check_fail_on(const sb_settings *settings, sb_message *why) {
    const cJSON *word;
    cJSON_ArrayForEach(word, settings->fail_on) {
        int class = sb_find_word(word->valuestring, sb_class_names);
        if (class < 0 || class > SB_STILL_FAILING) {
            return refuse_word("--fail-on", word->valuestring, sb_class_names,
                               "bits_changed, slower, still_failing, newly_known or added", why);
        }
    }
    return true;
}

bool sb_check_expected_components(const sb_settings *settings, const cJSON *environment,
                                  sb_message *why) {
    const char *usual[SB_LIBRARIES + 1];
    for (int i = 0; i <= SB_LIBRARIES; i++) {
        usual[i] = sb_libraries[i].name;
    }
    const cJSON *word;
    cJSON_ArrayForEach(word, settings->expect_change) {
        if (sb_find_word(word->valuestring, usual) < 0 &&
            !cJSON_IsString(sb_get(environment, word->valuestring))) {
            return refuse_word("--expect-change", word->valuestring, usual,
                               "a recorded component, such as driver, cudnn, cublas or torch", why);
        }
    }
    return true;
}

static bool open_baseline(const sb_settings *settings, const char *path, sb_report *old,
                          sb_message *why) {
    return sb_open_results(old, path, why) &&
           sb_check_expected_components(settings, sb_get(old->head, "environment"), why);
}

sb_exit sb_begin_diff(const sb_settings *settings, const char *path, sb_report *old) {
    sb_message why;
    if (!check_fail_on(settings, &why) || (path && !open_baseline(settings, path, old, &why))) {
        sb_print_line(stderr, "samebits: %s", why.text);
        return SB_EXIT_USAGE;
    }
    return SB_EXIT_OK;
}

sb_exit sb_finish_diff(const sb_settings *settings, const sb_report *old, const char *old_name,
                       sb_report *new, const char *new_name) {
    sb_diff(settings, old, old_name, new, new_name);
    sb_exit exit = sb_save_report(settings, new);
    sb_print_diff(sb_report_output(settings), new->head, settings->program, settings->verbose);
    return exit;
}

static bool are_watches(const sb_report *old, const sb_report *new) {
    return sb_get(old->head, "watch") != NULL && sb_get(new->head, "watch") != NULL;
}

sb_exit sb_diff_command(const sb_settings *settings) {
    const char *old_path = settings->paths->child->valuestring;
    const char *new_path = settings->paths->child->next->valuestring;
    sb_report old = {0};
    sb_report new = {0};
    sb_message why;
    bool usable = check_fail_on(settings, &why) && sb_report_open(&old, old_path, &why) &&
                  sb_check_expected_components(settings, sb_get(old.head, "environment"), &why) &&
                  sb_report_open(&new, new_path, &why);
    sb_exit exit = SB_EXIT_USAGE;
    if (usable && are_watches(&old, &new)) {
        exit = sb_diff_watch_reports(settings, &old, &new);
    } else if (usable && sb_keep_if_results(&old, old_path, &why) &&
               sb_keep_if_results(&new, new_path, &why)) {
        sb_set_string(new.head, "command", "diff");
        exit = sb_finish_diff(settings, &old, old_path, &new, new_path);
    } else {
        sb_print_line(stderr, "samebits: %s", why.text);
    }
    sb_report_close(&old);
    sb_report_close(&new);
    return exit;
}
