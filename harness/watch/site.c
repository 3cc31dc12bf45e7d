#include "harness/watch/site.h"

#include <inttypes.h>

static const sb_member site_members[] = {
    SB_MEMBER(sb_watch_site, op, SB_AS_STRING),
    SB_MEMBER(sb_watch_site, file, SB_AS_STRING),
    SB_MEMBER(sb_watch_site, line, SB_AS_INT),
    SB_MEMBER(sb_watch_site, function, SB_AS_STRING),
    SB_MEMBER(sb_watch_site, within, SB_AS_STRING),
    SB_MEMBER(sb_watch_site, backward, SB_AS_FLAG),
};
const sb_schema sb_watch_site_schema = SB_SCHEMA(sb_watch_site, site_members);

void sb_text_add_site(sb_text *text, const sb_watch_site *site) {
    sb_text_add(text, "%s", site->backward ? "the backward pass of " : "");
    if (!sb_given(site->file)) {
        sb_text_add(text, "an unknown line");
        return;
    }
    sb_text_add(text, "%s:%" PRId64, site->file, site->line);
    if (sb_given(site->function)) {
        sb_text_add(text, " in %s", site->function);
    }
    if (sb_given(site->within)) {
        sb_text_add(text, ", through %s", site->within);
    }
}
