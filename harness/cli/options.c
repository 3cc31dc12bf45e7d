#include "harness/cli/cli.h"

#include "harness/base/paths.h"
#include "harness/case/format.h"
#include "harness/case/json.h"
#include "harness/result/backends.h"
#include "harness/result/libraries.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

typedef enum {
    FLAG,
    TEXT,
    OUTPUT,
    LIST,
    COMMA_LIST,
    COUNT,
    SECONDS,
    TIER,
    SEED,
    SHARD,
    DEVICE,
    INSTALL,
    CUDNN_INSTALL
} option_type;

typedef struct {
    const char *name;
    const char *value; /* for the help; NULL for a flag */
    unsigned group;
    option_type type;
    size_t field;
    const char *help;
    int64_t least, most; /* of a COUNT */
} option;

#define FIELD(name) offsetof(sb_settings, name)

static const option options[] = {
    {"--backend", "NAME,...", SB_BACKEND_OPTIONS, COMMA_LIST, FIELD(backends),
     "cpu, cuda, cudnn, opencl (default: those available), specimen, specimen_cuda"},
    {"--plugin", "FILE", SB_BACKEND_OPTIONS | SB_PLUGIN_OPTIONS, LIST, FIELD(plugins),
     "your kernels and ops, .so or .py; repeatable; with no --backend, only plugins run"},
    {"--library", "NAME=DIR", SB_BACKEND_OPTIONS, INSTALL, FIELD(installs),
     "the install of a vendor's library to load"},
    {"--cudnn", "DIR", SB_BACKEND_OPTIONS, CUDNN_INSTALL, FIELD(installs),
     "short for --library cudnn=DIR"},
    {"--device", "N|all", SB_BACKEND_OPTIONS, DEVICE, FIELD(device),
     "the GPU to use (default 0), or every job on every GPU", 0, 4095},
    {"--expect-devices", "N", SB_BACKEND_OPTIONS, COUNT, FIELD(expect_devices),
     "exit 3 if fewer GPUs are usable", 1, 4096},
    {"--filter", "GLOB", SB_CASE_OPTIONS, LIST, FIELD(filters), "only cases so named; repeatable"},
    {"--op", "GLOB", SB_CASE_OPTIONS, LIST, FIELD(ops), "only these ops; repeatable"},
    {"--dtype", "GLOB", SB_CASE_OPTIONS, COMMA_LIST, FIELD(dtypes),
     "only cases of these dtypes, such as f32 or bf16; repeatable"},
    {"--tier", "TIER", SB_CASE_OPTIONS, TIER, FIELD(tier),
     "smoke (default), full or huge; each includes the one before"},
    {"--shard", "I/N", SB_CASE_OPTIONS, SHARD, FIELD(shard),
     "the Ith of N equal parts of the cases"},
    {"--kernel", "GLOB", SB_KERNEL_OPTIONS, LIST, FIELD(kernels),
     "only these kernels, as BACKEND/VARIANT; repeatable"},
    {"--timeout", "SECONDS", SB_KERNEL_OPTIONS, SECONDS, FIELD(timeout),
     "the limit for one job (default 120)"},
    {"--seed", "N", SB_SEED_OPTIONS, SEED, FIELD(seed), "for cases that state none (default 0)"},
    {"--repeat", "N", SB_JUDGING_OPTIONS, COUNT, FIELD(repeats),
     "runs of each kernel, whatever the case says", 1, SB_MAX_REPEATS},
    {"--checks", "NAME,...", SB_WORKER_OPTIONS, COMMA_LIST, FIELD(checks),
     "core (repeats, memory and the reference), or those and the checks named (default: all)"},
    {"--require", "PROMISE,...", SB_JUDGING_OPTIONS, COMMA_LIST, FIELD(required),
     "hold every kernel to these promises, on every case"},
    {"--allow-untested", NULL, SB_LEDGER_OPTIONS, FLAG, FIELD(allow_untested),
     "accept cases, files and kernels of yours that were not tested"},
    {"--known", "FILE", SB_JUDGING_OPTIONS, LIST, FIELD(known),
     "known-finding rules to add; repeatable"},
    {"--strict", NULL, SB_JUDGING_OPTIONS, FLAG, FIELD(strict), "known findings fail too"},
    {"--exact-allocations", NULL, SB_JUDGING_OPTIONS, FLAG, FIELD(exact_allocations),
     "give each tensor its own allocation, so that a sanitizer sees overruns"},
    {"--jobs", "N", SB_WORKER_OPTIONS, COUNT, FIELD(jobs), "worker processes, for each GPU", 1,
     256},
    {"--journal", "FILE", SB_WORKER_OPTIONS, OUTPUT, FIELD(journal),
     "keep the record of each job's start and end here"},
    {"--resume", NULL, SB_RESUME_OPTIONS, FLAG, FIELD(resume),
     "go on from where the --journal ends"},
    {"--baseline", "REPORT.json", SB_BASELINE_OPTIONS, TEXT, FIELD(baseline),
     "diff the run against this report"},
    {"--fail-on", "CLASS,...", SB_DIFF_OPTIONS, COMMA_LIST, FIELD(fail_on),
     "also exit 1 for bits_changed, slower, still_failing, newly_known or added"},
    {"--expect-change", "PART,...", SB_DIFF_OPTIONS, COMMA_LIST, FIELD(expect_change),
     "exit 3 unless a version changed: driver, cuda, cudnn, cublas, torch, ..."},
    {"--keep", "DIR", SB_COMPARE_OPTIONS, TEXT, FIELD(out),
     "keep the two runs' reports here, as old.json and new.json"},
    {"--report", "FILE.json", SB_REPORT_OPTIONS, OUTPUT, FIELD(report), "write the JSON report"},
    {"--junit", "FILE", SB_REPORT_OPTIONS, OUTPUT, FIELD(junit), "write JUnit XML"},
    {"--markdown", "FILE", SB_REPORT_OPTIONS, OUTPUT, FIELD(markdown), "write a Markdown summary"},
    {"--html", "FILE", SB_REPORT_OPTIONS, OUTPUT, FIELD(html),
     "write one self-contained HTML page"},
    {"--draft-rules", "FILE.json", SB_REPORT_OPTIONS, OUTPUT, FIELD(draft_rules),
     "write rules, for --known, that would accept the known faults found in your cases"},
    {"--verbose", NULL, SB_REPORT_OPTIONS, FLAG, FIELD(verbose), "show every finding and reason"},
    {"--out", "DIR", SB_TRIAGE_OPTIONS, TEXT, FIELD(out),
     "where to write the files (default: under samebits-triage/, if there is a finding)"},
    {"--shrink-time", "SECONDS", SB_TRIAGE_OPTIONS, SECONDS, FIELD(shrink_time),
     "how long to look for a smaller case (default 20)"},
    {"--no-shrink", NULL, SB_TRIAGE_OPTIONS, FLAG, FIELD(no_shrink), "keep the case at its size"},
    {"--no-witnesses", NULL, SB_TRIAGE_OPTIONS, FLAG, FIELD(no_witnesses),
     "run only the chosen kernels"},
    {"--sanitize", NULL, SB_TRIAGE_OPTIONS, FLAG, FIELD(sanitize),
     "rerun the smallest case under compute-sanitizer's memcheck and racecheck"},
    {"--out", "CASES.json", SB_IMPORT_OPTIONS, OUTPUT, FIELD(cases_out),
     "where to write the cases (default for a log: standard output)"},
    {"--repeat", "N", SB_WATCH_OPTIONS, COUNT, FIELD(repeats),
     "runs of each distinct call or launch (default 10)", 2, SB_MAX_REPEATS},
    {"--replay-time", "SECONDS", SB_WATCH_OPTIONS, SECONDS, FIELD(replay_time),
     "each process's time for replaying later calls of a kind already seen (default 5)"},
    {"--digests", "N", SB_WATCH_OPTIONS, COUNT, FIELD(digests),
     "keep digests of each process's first N PyTorch calls (default 50000)", 0, 1000000},
    {"--cases", "FILE.json", SB_WATCH_OPTIONS, OUTPUT, FIELD(watch_cases),
     "write the distinct PyTorch calls as cases"},
    {"--keep-tensors", NULL, SB_WATCH_OPTIONS, FLAG, FIELD(keep_tensors),
     "with --cases: save the program's real inputs to each call that varies"},
    {"--keep-call", "N", SB_WATCH_OPTIONS, COUNT, FIELD(keep_call),
     "with --keep-tensors: also those of the call that a diff gave this number", 1, 1000000},
    {"--skip-op", "GLOB", SB_WATCH_OPTIONS, COMMA_LIST, FIELD(skipped_ops),
     "never run these PyTorch ops again, since they have side effects; repeatable"},
    {"--no-ops", NULL, SB_WATCH_OPTIONS, FLAG, FIELD(no_ops),
     "watch CUDA kernels only, and load nothing into Python"},
    {"--print", NULL, SB_CHECK_OPTIONS, FLAG, FIELD(print),
     "print each expanded case as a line of JSON"},
    {"--ops", NULL, SB_LIST_OPTIONS, FLAG, FIELD(list_ops), "only the ops, one name a line"},
    {"--kernels", NULL, SB_LIST_OPTIONS, FLAG, FIELD(list_kernels), "only the kernels"},
    {"--specimens", "FILE", SB_SELFTEST_OPTIONS, TEXT, FIELD(specimens),
     "the answer key for specimens of your own, loaded with --plugin"},
};

void sb_print_options(FILE *out, unsigned groups) {
    for (const option *o = options; o < options + SB_COUNT(options); o++) {
        if (o->group & groups) {
            fprintf(out, "  %s %-*s %s\n", o->name, 20 - (int)strlen(o->name),
                    o->value ? o->value : "", o->help);
        }
    }
}

static void append(cJSON **list, const char *text) {
    *list = *list ? *list : cJSON_CreateArray();
    sb_append_string(*list, text);
}

static bool append_each(cJSON **list, const char *text) {
    char *copy = sb_strdup(text);
    char *rest = NULL;
    bool any = false;
    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        append(list, word);
        any = true;
    }
    free(copy);
    return any;
}

/* Reads digits, decimal or after 0x, that end at the character `until`. */
static bool read_whole(const char *text, char until, uint64_t *value) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? 16 : 10);
    return text[0] >= '0' && text[0] <= '9' && *end == until && errno == 0;
}

static bool read_shard(const char *text, sb_settings *settings) {
    uint64_t index;
    uint64_t count;
    if (!read_whole(text, '/', &index) || !read_whole(strchr(text, '/') + 1, '\0', &count) ||
        index < 1 || index > count || count > INT32_MAX) {
        return false;
    }
    settings->shard = (int64_t)index;
    settings->shard_count = (int64_t)count;
    return true;
}

static bool read_tier(const char *text, sb_tier *tier) {
    static const char *const tiers[] = {"smoke", "full", "huge", NULL};
    int found = sb_find_word(text, tiers);
    *tier = found < 0 ? SB_SMOKE : (sb_tier)found;
    return found >= 0;
}

static bool refuse(const option *o, const char *wanted, const char *text, sb_message *why) {
    sb_say(why, SB_ERROR, "%s takes %s, not \"%s\"", o->name, wanted, text);
    return false;
}

static bool read_count(const option *o, const char *text, int64_t *count, sb_message *why) {
    uint64_t whole = 0;
    if (read_whole(text, '\0', &whole) && whole >= (uint64_t)o->least &&
        whole <= (uint64_t)o->most) {
        *count = (int64_t)whole;
        return true;
    }
    char range[64];
    snprintf(range, sizeof range, "a whole number from %" PRId64 " to %" PRId64 "%s", o->least,
             o->most, o->type == DEVICE ? ", or all" : "");
    return refuse(o, range, text, why);
}

/* A vendor's library may be spelt as in "cuDNN". Any other name is left as it is. */
static const char *as_recorded(const char *name) {
    for (int i = 0; i < SB_LIBRARIES; i++) {
        if (sb_same_word(name, sb_libraries[i].name)) {
            return sb_libraries[i].name;
        }
    }
    return name;
}

static bool add_install(sb_settings *settings, const char *name, const char *folder,
                        sb_message *why) {
    if (settings->installs == NULL) {
        settings->installs = cJSON_CreateObject();
        settings->old_installs = cJSON_CreateObject();
    }
    if (sb_get(settings->old_installs, name) != NULL) {
        sb_say(why, SB_ERROR, "%s is given three installs; `samebits compare` runs two",
               sb_library_title(name));
        return false;
    }
    if (sb_get(settings->installs, name) != NULL) {
        sb_set_string(settings->old_installs, name, sb_get_string(settings->installs, name));
    }
    sb_set_string(settings->installs, name, folder);
    return true;
}

static bool read_install(const option *o, const char *text, sb_settings *settings,
                         sb_message *why) {
    int length = (int)strspn(text, SB_NAME_CHARACTERS);
    if (length == 0 || text[length] != '=' || text[length + 1] == '\0') {
        return refuse(o, "NAME=DIR, such as cudnn=/opt/cudnn", text, why);
    }
    char *name = sb_format("%.*s", length, text);
    bool added = add_install(settings, as_recorded(name), text + length + 1, why);
    free(name);
    return added;
}

static bool apply(const option *o, const char *text, sb_settings *settings, sb_message *why) {
    void *field = (char *)settings + o->field;
    switch (o->type) {
    case FLAG:
        *(bool *)field = true;
        return true;
    case TEXT:
    case OUTPUT:
        *(const char **)field = text;
        return o->type == TEXT || sb_can_write(text, why);
    case LIST:
        append(field, text);
        return true;
    case COMMA_LIST:
        return append_each(field, text) || refuse(o, o->value, text, why);
    case INSTALL:
        return read_install(o, text, settings, why);
    case CUDNN_INSTALL:
        return add_install(settings, "cudnn", text, why);
    case DEVICE:
        settings->all_devices = strcmp(text, "all") == 0;
        settings->device = 0;
        return settings->all_devices || read_count(o, text, field, why);
    case COUNT:
        return read_count(o, text, field, why);
    case SECONDS:
        return (sb_parse_real(text, field) && *(double *)field > 0) ||
               refuse(o, "a positive number of seconds", text, why);
    case TIER:
        return read_tier(text, field) || refuse(o, "smoke, full or huge", text, why);
    case SEED:
        settings->has_seed = true;
        return read_whole(text, '\0', field) ||
               refuse(o, "a whole number from 0 to 2^64-1", text, why);
    default:
        return read_shard(text, settings) || refuse(o, "I/N, with I from 1 to N", text, why);
    }
}

static const option *find_option(const char *argument, unsigned groups, sb_message *why) {
    char *name = sb_format("%.*s", (int)strcspn(argument, "="), argument);
    const char *names[SB_COUNT(options) + 1] = {0};
    size_t count = 0;
    const option *found = NULL;
    for (const option *o = options; o < options + SB_COUNT(options); o++) {
        if (o->group & groups) {
            names[count++] = o->name;
            found = strcmp(o->name, name) == 0 ? o : found;
        }
    }
    if (found == NULL) {
        const char *near = sb_nearest_word(name, names);
        sb_say(why, SB_ERROR, "unknown option %s%s%s%s", name, near ? "; did you mean " : "",
               near ? near : "", near ? "?" : "");
    }
    free(name);
    return found;
}

static bool names_file(const cJSON *paths, const char *file) {
    const cJSON *path;
    cJSON_ArrayForEach(path, paths) {
        if (sb_is_same_file(path->valuestring, file)) {
            return true;
        }
    }
    return false;
}

static bool outputs_overwrite_nothing(const sb_settings *settings, sb_message *why) {
    cJSON *outputs = cJSON_CreateArray();
    bool apart = true;
    for (const option *o = options; o < options + SB_COUNT(options) && apart; o++) {
        const char *file =
            o->type == OUTPUT ? *(const char *const *)((const char *)settings + o->field) : NULL;
        if (file != NULL) {
            apart = !names_file(outputs, file) && !names_file(settings->paths, file) &&
                    !names_file(settings->known, file) && !names_file(settings->plugins, file) &&
                    (settings->baseline == NULL || !sb_is_same_file(settings->baseline, file));
            sb_say(why, SB_ERROR, "%s would overwrite %s, which this command also uses", o->name,
                   file);
            sb_append_string(outputs, file);
        }
    }
    cJSON_Delete(outputs);
    return apart;
}

/* Replaces each word with its spelling in `names`, and sets the bit of its place there. */
static bool read_words(const cJSON *words, const char *option_name, const char *kind,
                       const char *const *names, uint32_t *bits, sb_message *why) {
    cJSON *word;
    cJSON_ArrayForEach(word, words) {
        int found = sb_find_word(word->valuestring, names);
        if (found < 0) {
            sb_input_errors mistakes = {0};
            sb_unknown_word(&mistakes, 0, kind, word->valuestring, names);
            sb_say(why, SB_ERROR, "%s: %s", option_name, mistakes.items[0].text);
            sb_input_errors_free(&mistakes);
            return false;
        }
        cJSON_SetValuestring(word, names[found]);
        *bits |= 1U << found;
    }
    return true;
}

static void respell(const cJSON *words, const char *(*spelling_of)(const char *)) {
    cJSON *word;
    cJSON_ArrayForEach(word, words) {
        const char *spelling = spelling_of(word->valuestring);
        if (spelling != word->valuestring) {
            cJSON_SetValuestring(word, spelling);
        }
    }
}

static bool words_exist(sb_settings *settings, sb_message *why) {
    static const char *const checks[] = {
        "core",  "conditions",       "portable",   "exact",      "effects",
        "batch", "dropout_contract", "escalation", "new_inputs", NULL};
    respell(settings->dtypes, sb_plain_word);
    respell(settings->expect_change, as_recorded);
    return read_words(settings->checks, "--checks", "check", checks, &(uint32_t){0}, why) &&
           read_words(settings->required, "--require", "promise", sb_promise_words,
                      &settings->require, why);
}

static bool options_agree(const sb_settings *settings, unsigned groups, sb_message *why) {
    const char *conflict = NULL;
    if (cJSON_GetArraySize(settings->old_installs) > 0 && !(groups & SB_COMPARE_OPTIONS)) {
        conflict = "a library is given twice; `samebits compare` runs two installs";
    } else if (settings->keep_call > 0 && !settings->keep_tensors) {
        conflict = "--keep-call needs --keep-tensors";
    } else if (settings->keep_tensors && settings->watch_cases == NULL) {
        conflict = "--keep-tensors needs --cases";
    } else if (settings->no_ops && settings->watch_cases != NULL) {
        conflict = "--cases are made from PyTorch's ops, which --no-ops leaves unwatched";
    } else if (settings->resume && settings->journal == NULL) {
        conflict = "--resume needs the --journal of the run to go on with";
    } else if (settings->all_devices && (groups & SB_KERNEL_OPTIONS) &&
               !(groups & SB_WORKER_OPTIONS)) {
        conflict = "this command uses one GPU, so --device takes a number";
    }
    sb_say(why, SB_ERROR, "%s", conflict ? conflict : "");
    return conflict == NULL;
}

bool sb_parse_options(int argc, char **argv, unsigned groups, sb_settings *settings,
                      sb_message *why) {
    settings->timeout = 120;
    settings->digests = 50000;
    settings->tests_all = groups & SB_LEDGER_OPTIONS;
    bool only_operands = false;
    for (int i = 0; i < argc; i++) {
        if (only_operands || argv[i][0] != '-' || argv[i][1] == '\0') {
            append(&settings->paths, argv[i]);
            only_operands |= (groups & SB_WATCH_OPTIONS) != 0; /* the rest is the program's */
            continue;
        }
        if (strcmp(argv[i], "--") == 0) {
            only_operands = true;
            continue;
        }
        const option *o = find_option(argv[i], groups, why);
        if (o == NULL) {
            return false;
        }
        const char *equals = strchr(argv[i], '=');
        const char *text = equals ? equals + 1 : o->value && i + 1 < argc ? argv[++i] : "";
        if (o->value ? text[0] == '\0' : equals != NULL) {
            sb_say(why, SB_ERROR, "%s %s%s", o->name, o->value ? "needs " : "takes no value",
                   o->value ? o->value : "");
            return false;
        }
        if (!apply(o, text, settings, why)) {
            return false;
        }
    }
    return options_agree(settings, groups, why) && words_exist(settings, why) &&
           outputs_overwrite_nothing(settings, why);
}

void sb_settings_free(sb_settings *settings) {
    cJSON_Delete(settings->paths);
    cJSON_Delete(settings->installs);
    cJSON_Delete(settings->old_installs);
    for (const option *o = options; o < options + SB_COUNT(options); o++) {
        if (o->type == LIST || o->type == COMMA_LIST) {
            cJSON_Delete(*(cJSON **)((char *)settings + o->field));
        }
    }
}
