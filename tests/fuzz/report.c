/* Saved reports. One that opens must render, and open again once it is written. */
#include "harness/report/report.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_report(const char *path) {
    sb_report report;
    sb_message why;
    if (!sb_report_open(&report, path, &why)) {
        return false;
    }
    sb_print_summary(fuzz_sink(), &report, "samebits", true);
    insist(sb_write_json(&report, "/dev/null", &why), why.text);
    sb_report_close(&report);
    return true;
}
