/* Judging the case as written: the chosen kernels, and the default backends beside them. */
#include "harness/triage/triage.h"

#include "harness/exec/repeats.h"

/* From this size on, a hundred runs on the host take many seconds. */
enum { LARGE = 1 << 20 };

sb_request *sb_triage_request(const sb_session *session, const char *case_json, const char *kernel,
                              int64_t repeats) {
    sb_request *request = sb_request_for(session, case_json);
    sb_strings_free(&request->skip);
    request->evidence.details = false;
    request->escalate = false;
    request->plain = true;
    request->repeats = repeats;
    if (kernel != NULL) {
        sb_strings_free(&request->kernels);
        sb_strings_add(&request->kernels, kernel);
    }
    return request;
}

const sb_result *sb_result_of(const sb_results *results, const char *kernel) {
    SB_EACH(const sb_result *, result, *results) {
        if (strcmp(result->kernel, kernel) == 0) {
            return result;
        }
    }
    return NULL;
}

bool sb_result_was_run(const sb_result *result) {
    return strcmp(result->kernel, "observed/default") != 0 &&
           strcmp(result->kernel, "reference/f64") != 0;
}

static bool fails_with_known_causes(const sb_result *result) {
    bool explained = true;
    SB_EACH(const sb_finding *, finding, result->findings) {
        explained &= strcmp(finding->cause, SB_UNKNOWN_CAUSE) != 0;
    }
    return explained && result->status == SB_FAIL;
}

static bool is_slow_on_the_host(const sb_triage *triage) {
    const cJSON *backend;
    cJSON_ArrayForEach(backend, sb_get(triage->session.environment, "backends")) {
        if (sb_get_is(backend, "state", "ready") && sb_get_is(backend, "device", "cuda")) {
            return false;
        }
    }
    return triage->settings.repeats == 0 && sb_spec_size(&triage->c.spec) >= LARGE;
}

/* A kernel that fails a few runs, with a known cause, is not run further. Any other is judged in
 * full afterwards, beginning with those same runs. */
static void try_a_few_runs(sb_triage *triage) {
    sb_session *session = &triage->session;
    sb_request *request = sb_triage_request(session, triage->entry->json, NULL, SB_POISONS);
    request->evidence.details = true;
    sb_message why;
    sb_results results = sb_ask_pool(&session->pool, request, &why);
    SB_EACH(sb_result *, result, results) {
        sb_complete_result(session, triage->entry, result);
        if (fails_with_known_causes(result)) {
            sb_record_result(session, 0, result);
            sb_strings_add(&session->base_request->skip, result->kernel);
        }
    }
    sb_results_free(&results);
}

/* A new finding comes before a known one, then one that can be shrunk, then an explained one. */
static void choose_lead(sb_triage *triage) {
    int best = -1;
    SB_EACH(const sb_result *, result, triage->results) {
        SB_EACH(const sb_finding *, finding, result->findings) {
            int score = 4 * !sb_given(finding->known) + 2 * sb_result_was_run(result) +
                        (strcmp(finding->cause, SB_UNKNOWN_CAUSE) != 0);
            if (score > best) {
                best = score;
                triage->lead = result;
                triage->finding = finding;
            }
        }
    }
}

/* Asks for each kernel's value at the lead finding's first element. False if there is none. */
static bool ask_for_element(const sb_triage *triage, sb_request *request) {
    const sb_finding *finding = triage->finding;
    if (finding == NULL || !finding->first.at.given || !sb_is_as_written(finding)) {
        return false;
    }
    sb_assign(&request->evidence.tensor, finding->tensor);
    sb_assign_numbers(&request->evidence.at, finding->first.at.items, finding->first.at.count);
    return true;
}

/* The element is known only once the kernels have run, so the others run once more for it. The
 * journal has their results already, so the values go into the notes. */
static void look_at_element(sb_triage *triage) {
    sb_request *request = sb_triage_request(&triage->session, triage->entry->json, NULL, 1);
    if (!ask_for_element(triage, request)) {
        sb_request_free(request);
        return;
    }
    request->evidence.unjudged = true;
    SB_EACH(const sb_result *, result, triage->results) {
        if (result == triage->lead || result->runs == 0) {
            sb_strings_add(&request->skip, result->kernel);
        }
    }
    const sb_element *first = &triage->finding->first;
    cJSON *element = sb_object_at(triage->notes, "element");
    sb_set_string(element, "tensor", triage->finding->tensor);
    sb_set_ints(element, "at", first->at.items, (int)first->at.count);
    sb_message why;
    sb_results reruns = sb_ask_pool(&triage->session.pool, request, &why);
    SB_EACH(sb_result *, result, triage->results) {
        const sb_result *rerun = sb_result_of(&reruns, result->kernel);
        const sb_value *value = result == triage->lead ? &first->got : rerun ? &rerun->value : NULL;
        if (value != NULL && sb_given(value->hex)) {
            sb_assign(&result->value.hex, value->hex);
            sb_assign(&result->value.decimal, value->decimal);
            sb_set(sb_object_at(element, "values"), result->kernel,
                   sb_schema_write(&sb_value_schema, value));
        }
    }
    sb_results_free(&reruns);
}

static bool open_witnesses(sb_triage *triage) {
    sb_settings *settings = &triage->witness_settings;
    *settings = triage->settings;
    settings->backends = settings->plugins = settings->kernels = NULL;
    sb_session *witness = &triage->witness;
    *witness = (sb_session){.settings = settings,
                            .without_opencl = true,
                            .shipped = triage->session.shipped,
                            .known = triage->session.known};
    return sb_session_open(witness) == SB_EXIT_OK;
}

static bool has_gpu_in_state(const sb_session *session, const char *state) {
    return sb_get_is(sb_get(session->pool.ready, "gpu"), "state", state);
}

/* Witnesses have a worker of their own, so that they cannot disturb the chosen kernels. */
static void run_witnesses(sb_triage *triage) {
    const sb_settings *settings = &triage->witness_settings;
    sb_session *witness = &triage->witness;
    bool opened = open_witnesses(triage);
    triage->exclusive =
        has_gpu_in_state(&triage->session, "ready") && has_gpu_in_state(witness, "broken");
    if (triage->exclusive) {
        witness->known = (sb_known){0}; /* borrowed */
        sb_session_close(witness);
        sb_pool_stop(&triage->session.pool);
        opened = open_witnesses(triage);
    }
    if (!opened) {
        sb_session_warn(&triage->session, "the witnesses could not be started");
        return;
    }
    sb_request *request = sb_triage_request(witness, triage->entry->json, NULL, settings->repeats);
    ask_for_element(triage, request);
    /* If the finding came from a related case, the witnesses have to run that case too. */
    bool related = triage->finding != NULL && !sb_is_as_written(triage->finding);
    request->plain = !related;
    bool searching = related && triage->finding->check != SB_CHECK_EXACT;
    request->escalate = searching;
    request->thorough = searching;
    SB_EACH(const sb_result *, result, triage->results) {
        sb_strings_add(&request->skip, result->kernel);
    }
    sb_message why;
    triage->witnesses = sb_ask_pool(&witness->pool, request, &why);
    if (!triage->witnesses.given) {
        sb_session_warn(&triage->session, "the witnesses did not run: %s", why.text);
    }
    SB_EACH(sb_result *, result, triage->witnesses) {
        sb_complete_result(witness, triage->entry, result);
        cJSON_AddItemToArray(sb_get(triage->notes, "witnesses"), sb_result_json(result));
    }
}

void sb_triage_examine(sb_triage *triage) {
    sb_session *session = &triage->session;
    const sb_settings *settings = &triage->settings;
    session->base_request->thorough = true;
    session->base_request->escalate = true;
    session->base_request->evidence.details = true;
    if (is_slow_on_the_host(triage)) {
        try_a_few_runs(triage);
    }
    sb_session_run(session);
    for (size_t i = 0; i < session->journal.count; i++) {
        sb_result *result = sb_journal_read_result(&session->journal, i);
        if (result != NULL) {
            sb_results_add(&triage->results, result);
        }
    }
    choose_lead(triage);
    look_at_element(triage);
    sb_array_at(triage->notes, "witnesses");
    bool narrowed = settings->backends || settings->plugins || settings->kernels;
    bool has_witnesses = !sb_is_user_op(triage->c.spec.op);
    if (narrowed && has_witnesses && !settings->no_witnesses && !sb_interrupted()) {
        run_witnesses(triage);
    }
    if (triage->exclusive) {
        sb_pool_stop(&triage->witness.pool);
    }
}
