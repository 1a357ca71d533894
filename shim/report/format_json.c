#include "shim/base/system.h"
#include "shim/driver/session.h"
#include "shim/heap/source.h"
#include "shim/kinds/choice.h"
#include "shim/observe/json.h"
#include "shim/report/formats.h"

#include <unistd.h>

#define STRING(value) json_string(value).text

static const char *comma(size_t index) {
    return index ? "," : "";
}

static void put_totals(FILE *out, const Findings *findings) {
    fputs(",\"kinds\":{", out);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        fprintf(out,
                "%s\"%s\":{\"allocations\":%zu,\"bytes\":%zu,\"live_bytes\":%zu,\"peak_held_"
                "bytes\":%zu}",
                comma(kind), kind_infos[kind].name, profile.served[kind].count,
                profile.served[kind].bytes, findings->live[kind], source_peak(kind));
    fprintf(out, "},\"peak_live_bytes\":%zu,\"launches\":%zu,\"counters\":{", profile.peak_bytes,
            profile.launches);
    for (Counter which = 0; which < COUNTER_COUNT; which++)
        fprintf(out, "%s\"%s\":%zu", comma(which), counter_names[which], counters[which]);
    fputs("},\"fallbacks\":{", out);
    for (Fallback why = FALLBACK_NONE + 1; why < FALLBACK_COUNT; why++)
        fprintf(out, "%s\"%s\":{\"count\":%zu,\"bytes\":%zu}", comma(why - 1),
                fallback_names[why].name, fallback_tallies[why].count, fallback_tallies[why].bytes);
    fprintf(out, "},\"threshold\":%zu,\"requests\":[", option(OPTION_THRESHOLD));
    for (size_t class = 0, rows = 0; class < PROFILE_SIZE_CLASSES; class ++)
        if (profile.requests[class].count)
            fprintf(out, "%s{\"from\":%zu,\"count\":%zu,\"bytes\":%zu}", comma(rows++),
                    class ? (size_t)1 << class : 0, profile.requests[class].count,
                    profile.requests[class].bytes);
    fputc(']', out);
}

static void put_lists(FILE *out, const Findings *findings) {
    fputs(",\"sites\":[", out);
    for (size_t i = 0; i < findings->site_count; i++) {
        const SiteFinding *site = &findings->sites[i];
        fprintf(out, "%s{\"function\":%s,\"library\":%s,\"count\":%zu,\"bytes\":%zu}", comma(i),
                STRING(site->function), STRING(site->library), site->count, site->bytes);
    }
    fputs("],\"recopied\":[", out);
    for (size_t i = 0; i < findings->repeat_count; i++) {
        const RepeatFinding *repeat = &findings->repeats[i];
        fprintf(out, "%s{\"address\":\"%#zx\",\"memory\":\"%s\",\"count\":%zu,\"bytes\":%zu}",
                comma(i), repeat->address, repeat->place, repeat->count, repeat->bytes);
    }
    fputs("],\"advice\":[", out);
    for (size_t i = 0; i < findings->advice_count; i++)
        fprintf(out, "%s{\"setting\":\"%s\",\"reason\":%s}", comma(i), findings->advice[i].setting,
                STRING(findings->advice[i].reason));
    fputc(']', out);
}

void format_json(FILE *out, const Findings *findings) {
    fprintf(out, "{\"version\":\"" UMSHIM_VERSION "\",\"program\":%s,\"process\":%d,\"rank\":%d",
            STRING(program_invocation_short_name), getpid(), system_rank());
    fprintf(out,
            ",\"cuda\":{\"start\":\"%s\",\"reason\":%s,\"after_nanoseconds\":%zu,\"kind\":\"%s\"}",
            findings->start, STRING(findings->reason), session.started_at,
            kind_infos[session_running() ? chosen.kind : MEMORY_EARLY].name);
    put_totals(out, findings);
    put_lists(out, findings);
    fprintf(out,
            ",\"virtual_bytes\":%zu,\"reserved_bytes\":%zu,\"resident_bytes\":%zu,\"peak_resident_"
            "bytes\":%zu}\n",
            findings->virtual_bytes, findings->reserved_bytes, findings->resident_bytes,
            findings->peak_resident_bytes);
}
