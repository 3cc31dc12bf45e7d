#include "harness/watch/watch.h"

#include "harness/result/report.h"

#include <inttypes.h>

static const sb_member form_members[] = {
    SB_MEMBER(sb_call_form, site, SB_AS_OBJECT, &sb_watch_site_schema),
    SB_MEMBER(sb_call_form, device, SB_AS_STRING),
    SB_MEMBER(sb_call_form, inputs, SB_AS_STRINGS),
    SB_MEMBER(sb_call_form, results, SB_AS_STRINGS),
    SB_MEMBER(sb_call_form, arguments, SB_AS_STRING),
    SB_MEMBER(sb_call_form, kernels, SB_AS_STRINGS),
};
const sb_schema sb_call_form_schema = SB_SCHEMA(sb_call_form, form_members);

static const sb_member call_members[] = {
    SB_MEMBER(sb_watch_call, form, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch_call, thread, SB_AS_STRING),
    SB_MEMBER(sb_watch_call, at, SB_AS_INT),
    SB_MEMBER(sb_watch_call, inputs, SB_AS_STRING),
    SB_MEMBER(sb_watch_call, results, SB_AS_STRING),
    SB_MEMBER(sb_watch_call, scalars, SB_AS_STRING),
    SB_MEMBER(sb_watch_call, seed, SB_AS_STRING),
    SB_MEMBER(sb_watch_call, blank, SB_AS_FLAG),
};
const sb_schema sb_watch_call_schema = SB_SCHEMA(sb_watch_call, call_members);

static const sb_member process_members[] = {
    SB_MEMBER(sb_watch_process, name, SB_AS_STRING),
    SB_MEMBER(sb_watch_process, lacking, SB_AS_STRINGS),
    SB_MEMBER(sb_watch_process, forms, SB_AS_LIST, &sb_call_form_schema, .always = true),
    SB_MEMBER(sb_watch_process, calls, SB_AS_LIST, &sb_watch_call_schema, .always = true),
};
const sb_schema sb_watch_process_schema = SB_SCHEMA(sb_watch_process, process_members);

static const sb_member finding_members[] = {
    SB_MEMBER(sb_op_finding, form, SB_AS_OBJECT, &sb_call_form_schema),
    SB_MEMBER(sb_op_finding, process, SB_AS_STRING),
    SB_MEMBER(sb_op_finding, at, SB_AS_INT),
    SB_MEMBER(sb_op_finding, instance, SB_AS_INT),
    SB_MEMBER(sb_op_finding, runs, SB_AS_INT),
    SB_MEMBER(sb_op_finding, differing_runs, SB_AS_INT),
    SB_MEMBER(sb_op_finding, result, SB_AS_STRING),
    SB_MEMBER(sb_op_finding, elements, SB_AS_INT),
    SB_MEMBER(sb_op_finding, differing_elements, SB_AS_INT),
    SB_MEMBER(sb_op_finding, largest_difference, SB_AS_MEASURE),
    SB_MEMBER(sb_op_finding, remedy, SB_AS_STRING),
    SB_MEMBER(sb_op_finding, forms, SB_AS_INT),
};
const sb_schema sb_op_finding_schema = SB_SCHEMA(sb_op_finding, finding_members);

static const sb_member examined_members[] = {
    SB_MEMBER(sb_examined_op, op, SB_AS_STRING),
    SB_MEMBER(sb_examined_op, device, SB_AS_STRING),
    SB_MEMBER(sb_examined_op, forms, SB_AS_INT),
};
const sb_schema sb_examined_op_schema = SB_SCHEMA(sb_examined_op, examined_members);

static const sb_member gap_members[] = {
    SB_MEMBER(sb_watch_gap, reason, SB_AS_STRING),
    SB_MEMBER(sb_watch_gap, count, SB_AS_INT),
    SB_MEMBER(sb_watch_gap, hides, SB_AS_FLAG, .always = true),
};
const sb_schema sb_watch_gap_schema = SB_SCHEMA(sb_watch_gap, gap_members);

static const sb_member watch_members[] = {
    SB_MEMBER(sb_watch, command, SB_AS_STRINGS),
    SB_MEMBER(sb_watch, exit_status, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch, signal, SB_AS_INT),
    SB_MEMBER(sb_watch, repeats, SB_AS_INT),
    SB_MEMBER(sb_watch, digests, SB_AS_INT, .always = true),
    SB_MEMBER(sb_watch, findings, SB_AS_LIST, &sb_op_finding_schema, .always = true),
    SB_MEMBER(sb_watch, examined, SB_AS_LIST, &sb_examined_op_schema, .always = true),
    SB_MEMBER(sb_watch, gaps, SB_AS_LIST, &sb_watch_gap_schema, .always = true),
    SB_MEMBER(sb_watch, cases, SB_AS_OBJECT, &sb_case_coverage_schema),
    SB_MEMBER(sb_watch, processes, SB_AS_LIST, &sb_watch_process_schema, .always = true),
    SB_MEMBER(sb_watch, kernels, SB_AS_OBJECT, &sb_watch_kernels_schema),
};
const sb_schema sb_watch_schema = SB_SCHEMA(sb_watch, watch_members);

void sb_watch_add_gap(sb_watch *watch, const char *reason, int64_t count, bool hides) {
    SB_EACH(sb_watch_gap *, gap, watch->gaps) {
        if (strcmp(gap->reason, reason) == 0 && gap->hides == hides) {
            gap->count += count;
            return;
        }
    }
    sb_watch_gap *gap = sb_schema_append(&sb_watch_gap_schema, &watch->gaps);
    sb_assign(&gap->reason, reason);
    gap->count = count;
    gap->hides = hides;
}

int64_t sb_watch_examined_calls(const sb_watch *watch) {
    uint64_t count = 0;
    SB_EACH(const sb_examined_op *, op, watch->examined) {
        count += (uint64_t)op->forms;
    }
    return (int64_t)count;
}

sb_op_finding *sb_watch_finding_at(const sb_watch *watch, const sb_watch_site *site) {
    SB_EACH(sb_op_finding *, finding, watch->findings) {
        const sb_watch_site *known = &finding->form.site;
        if (strcmp(known->op, site->op) == 0 && strcmp(known->file, site->file) == 0 &&
            known->line == site->line && known->backward == site->backward &&
            strcmp(known->within, site->within) == 0) {
            return finding;
        }
    }
    return NULL;
}

const sb_call_form *sb_form_of_call(const sb_watch_process *process, const sb_watch_call *call) {
    return (uint64_t)call->form < process->forms.count ? process->forms.items[call->form] : NULL;
}

sb_exit sb_judge_watch(const sb_watch *watch, cJSON *incomplete) {
    if (watch->signal != 0) {
        sb_remark(incomplete, "the program died of signal %" PRId64 " (%s)", watch->signal,
                  strsignal((int)watch->signal));
    } else if (watch->exit_status != 0) {
        sb_remark(incomplete, "the program failed, with status %" PRId64, watch->exit_status);
    }
    if (sb_watch_examined_calls(watch) == 0 && watch->kernels.examined == 0) {
        sb_remark(incomplete, "nothing was examined: no PyTorch op or CUDA kernel was run again");
    }
    SB_EACH(const sb_watch_gap *, gap, watch->gaps) {
        if (gap->hides) {
            sb_remark(incomplete, "not examined (%" PRId64 "): %s", gap->count, gap->reason);
        }
    }
    sb_add_undecided_kernels(&watch->kernels, incomplete);
    return watch->findings.count + watch->kernels.findings.count > 0 ? SB_EXIT_FINDING
           : cJSON_GetArraySize(incomplete) > 0                      ? SB_EXIT_INCOMPLETE
                                                                     : SB_EXIT_OK;
}
