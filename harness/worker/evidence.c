#include "harness/worker/evidence.h"

#include "harness/check/finding.h"
#include "harness/result/folder.h"

#include <stdlib.h>

enum { LARGEST_FILE = 1 << 30 };

static void give_element(sb_job *job, const sb_evidence *wanted) {
    int t = sb_op_tensor(sb_job_spec(job)->op, wanted->tensor);
    if (t < 0 || job->outcome.first.at[t].data == NULL) {
        return;
    }
    const sb_array *output = &job->outcome.first.at[t];
    int64_t index = 0;
    for (size_t d = 0; d < (size_t)output->rank && d < wanted->at.count; d++) {
        index = index * output->shape[d] + wanted->at.items[d];
    }
    sb_set_value(&job->result->value, output, index);
}

static void save_arrays(sb_job *job, const char *owner, const sb_array *arrays, const char *which) {
    const sb_spec *spec = sb_job_spec(job);
    for (int t = 0; t < spec->tensor_count; t++) {
        char *name = sb_format("%s.%s%s.npy", owner, spec->tensors[t].name, which);
        sb_message why;
        if (arrays[t].data != NULL && sb_array_bytes(&arrays[t]) <= LARGEST_FILE &&
            !sb_folder_write_array(job->request->evidence.folder, name, &arrays[t], &why)) {
            sb_assign(&job->result->unsaved, why.text);
        }
        free(name);
    }
}

static sb_status save_reference(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    const sb_eval *truth = job->truth;
    sb_status status = truth ? SB_OK : sb_fixture_truth(job->fixture, &truth, why);
    if (status != SB_OK || truth->is_sampled) {
        return status; /* most of a sampled truth would read as zero */
    }
    sb_arrays views = {0};
    for (int t = 0; t < spec->tensor_count; t++) {
        const sb_truth *output = &truth->truth[t];
        views.at[t] = (sb_array){SB_F64, spec->tensors[t].rank, {0}, output->count, output->value};
        memcpy(views.at[t].shape, spec->tensors[t].shape, sizeof views.at[t].shape);
    }
    save_arrays(job, "reference", views.at, "");
    return status;
}

static void save_outputs(sb_job *job) {
    char *kernel = sb_strdup(job->impl ? job->impl->name : "observed/default");
    *strchr(kernel, '/') = '.';
    char *owner = sb_safe_name(kernel);
    save_arrays(job, owner, job->outcome.first.at, "");
    if (job->outcome.varied) {
        save_arrays(job, owner, job->outcome.low.at, ".low");
        save_arrays(job, owner, job->outcome.high.at, ".high");
    }
    free(owner);
    free(kernel);
}

static void save_reproducer(sb_job *job) {
    static const char name[] = "repro.c";
    sb_reproducer *account = &job->result->reproducer;
    sb_message why = {""};
    char *text = sb_reproducer_of(job, &why);
    if (text != NULL && sb_folder_write_text(job->request->evidence.folder, name, text, &why)) {
        sb_assign(&account->file, name);
    } else {
        sb_assign(&account->command, NULL);
        sb_assign(&account->caveat, NULL);
        sb_assign(&account->reason, why.text);
        if (text != NULL) {
            sb_assign(&job->result->unsaved, why.text);
        }
    }
    free(text);
}

sb_status sb_judge_with_evidence(sb_job *job, sb_job_fn *judge, sb_message *why) {
    const sb_evidence *wanted = &job->request->evidence;
    if (wanted->lead) {
        save_arrays(job, "input", job->fixture->inputs.at, "");
    }
    sb_status status = SB_OK;
    if (job->impl != NULL && wanted->unjudged) {
        /* A failure leaves no value to show; the kernel has had its verdict already. */
        sb_run_once(job->impl, job->fixture, &job->outcome.first, why);
    } else if (!wanted->unrun) {
        status = judge(job, why);
    }
    if (status != SB_OK) {
        return status;
    }
    give_element(job, wanted);
    if (wanted->details) {
        sb_add_details(job);
    } else if (!sb_given(wanted->folder) && !sb_given(wanted->tensor)) {
        sb_add_maps(job);
    }
    if (sb_given(wanted->folder)) {
        save_outputs(job);
    }
    if (job->impl != NULL && wanted->reproduce != NULL) {
        save_reproducer(job);
    }
    return wanted->lead ? save_reference(job, why) : SB_OK;
}
