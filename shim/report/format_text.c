#include "shim/base/system.h"
#include "shim/base/units.h"
#include "shim/driver/session.h"
#include "shim/heap/source.h"
#include "shim/kinds/choice.h"
#include "shim/report/formats.h"

#include <unistd.h>

#define SIZE(bytes) units_format(bytes).text
#define CLASSES_PER_ROW 4
#define BAR_WIDTH 24

/* Users' text must not break the layout or drive the terminal. */
static void put_name(FILE *out, const char *name, size_t most) {
    for (size_t i = 0; name[i] && i < most; i++)
        fputc((unsigned char)name[i] < ' ' ? '?' : name[i], out);
    fputs(strlen(name) > most ? "..." : "", out);
}

static const char *plural(size_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

static void put_start(FILE *out, const Findings *findings) {
    fputs("umshim: ", out);
    put_name(out, program_invocation_short_name, 60);
    fprintf(out, ", process %d", getpid());
    if (system_rank() >= 0)
        fprintf(out, ", rank %d", system_rank());
    if (session_running())
        fprintf(
            out, "\nCUDA       started %zu ms in, %s, because ", session.started_at / MILLISECOND,
            session.started_early ? "at the first large allocation" : "at the program's cuInit");
    else
        fprintf(out, "\nCUDA       %s: ",
                session_state < SESSION_RUNNING ? "never started" : "not usable");
    put_name(out, findings->reason, 240);
    if (session_running())
        fprintf(out, "\n           large allocations are %s memory; start-up took %zu ms",
                kind_infos[chosen.kind].name, counters[COUNTER_START_NANOSECONDS] / MILLISECOND);
    if (session_running() && *chosen.obstacle.text)
        fprintf(out, "\n           the shim does not move them to the GPU: %s",
                chosen.obstacle.text);
    fputc('\n', out);
}

static void put_memory(FILE *out, const Findings *findings) {
    fprintf(out, "Memory     %-13s%12s%12s%14s%12s\n", "kind", "allocations", "bytes",
            "live at exit", "peak held");
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        if (source_peak(kind))
            fprintf(out, "           %-13s%12zu%12s%14s%12s\n", kind_infos[kind].name,
                    profile.served[kind].count, SIZE(profile.served[kind].bytes),
                    SIZE(findings->live[kind]), SIZE(source_peak(kind)));
    fprintf(out,
            "           peak live %s; %zu of %zu blocks came from the pool; %zu driver call%s took "
            "%zu ms\n",
            SIZE(profile.peak_bytes), counters[COUNTER_POOL_HITS],
            counters[COUNTER_POOL_HITS] + counters[COUNTER_POOL_MISSES],
            counters[COUNTER_DRIVER_CALLS], plural(counters[COUNTER_DRIVER_CALLS], "s"),
            counters[COUNTER_DRIVER_NANOSECONDS] / MILLISECOND);
}

/* Gives the label for a section's first row, and blanks after that. */
static const char *once(const char **label) {
    const char *first = *label;
    *label = "";
    return first;
}

static void put_tally(FILE *out, const char *label, size_t bytes, size_t count) {
    fprintf(out, "%-11s%9s in %6zu call%-2s", label, SIZE(bytes), count, plural(count, "s"));
}

static void put_fallbacks(FILE *out, const char *label, bool expected) {
    for (Fallback why = FALLBACK_NONE + 1; why < FALLBACK_COUNT; why++) {
        if (!fallback_tallies[why].count || fallback_is_expected(why) != expected)
            continue;
        put_tally(out, once(&label), fallback_tallies[why].bytes, fallback_tallies[why].count);
        fprintf(out, " %s\n", fallback_names[why].explanation);
    }
    if (*label && !expected)
        fprintf(out, "%-11snone\n", label);
}

static void put_sizes(FILE *out) {
    size_t threshold = option(OPTION_THRESHOLD);
    unsigned boundary = threshold ? floor_log2(threshold) : 0;
    size_t total = 1;
    for (unsigned class = 0; class < PROFILE_SIZE_CLASSES; class ++)
        total += profile.requests[class].bytes / PROFILE_SIZE_CLASSES;
    const char *label = "Requests";
    for (unsigned first = 0, end = 0; first < 48; first = end) {
        size_t count = 0;
        size_t bytes = 0;
        do {
            count += profile.requests[end].count;
            bytes += profile.requests[end++].bytes;
        } while (end != boundary && (end % CLASSES_PER_ROW || end == CLASSES_PER_ROW));
        if (first == boundary)
            fprintf(out, "%-11s------ threshold, %s ------\n", once(&label), SIZE(threshold));
        if (count)
            fprintf(out, "%-11sbelow %-7s%12zu%12s  %.*s\n", once(&label), SIZE((size_t)1 << end),
                    count, SIZE(bytes), (int)(bytes / PROFILE_SIZE_CLASSES * BAR_WIDTH / total),
                    "########################");
    }
}

static void put_sites(FILE *out, const Findings *findings) {
    const char *label = "Top sites";
    for (const SiteFinding *site = findings->sites; site < findings->sites + findings->site_count;
         site++) {
        put_tally(out, once(&label), site->bytes, site->count);
        fputc(' ', out);
        put_name(out, site->function, 48);
        fputs(" (", out);
        put_name(out, site->library, 32);
        fputs(")\n", out);
    }
}

static void put_traffic(FILE *out, const Findings *findings) {
    if (session_running())
        fprintf(out, "Traffic    %s copied, %s of copies spared, %s prefetched, in %zu launch%s\n",
                SIZE(counters[COUNTER_COPIED_BYTES]), SIZE(counters[COUNTER_SPARED_BYTES]),
                SIZE(counters[COUNTER_PREFETCHED_BYTES]), profile.launches,
                plural(profile.launches, "es"));
    if (counters[COUNTER_RETURNED_BYTES] || counters[COUNTER_LENT_BYTES] ||
        counters[COUNTER_EVICTED_BYTES] || counters[COUNTER_HOLDS])
        fprintf(out,
                "           %s taken back by the CPU, %s lent to it, %s pushed out for room, %s "
                "held at home\n",
                SIZE(counters[COUNTER_RETURNED_BYTES]), SIZE(counters[COUNTER_LENT_BYTES]),
                SIZE(counters[COUNTER_EVICTED_BYTES]), SIZE(counters[COUNTER_HOLDS] * GRANULE));
    if (counters[COUNTER_REACHES])
        fprintf(
            out,
            "           %s of small, static and stack data registered for kernels, in %zu step%s\n",
            SIZE(counters[COUNTER_REACHED_BYTES]), counters[COUNTER_REACHES],
            plural(counters[COUNTER_REACHES], "s"));
    if (counters[COUNTER_FORK_COPIED_BYTES])
        fprintf(out, "           %s copied for forked children\n",
                SIZE(counters[COUNTER_FORK_COPIED_BYTES]));
    const char *label = "Recopied";
    for (const RepeatFinding *each = findings->repeats;
         each < findings->repeats + findings->repeat_count; each++)
        fprintf(out, "%-11sdata clauses copied the %s at %#zx (%s) %zu times\n", once(&label),
                SIZE(each->bytes / each->count), each->address, each->place, each->count);
}

void format_text(FILE *out, const Findings *findings) {
    put_start(out, findings);
    put_memory(out, findings);
    put_fallbacks(out, "Fall-backs", false);
    put_fallbacks(out, "Expected", true);
    put_sizes(out);
    put_sites(out, findings);
    put_traffic(out, findings);
    fprintf(out, "Process    %s resident (peak %s), %s virtual\n", SIZE(findings->resident_bytes),
            SIZE(findings->peak_resident_bytes), SIZE(findings->virtual_bytes));
    if (session_running())
        fprintf(out,
                "           %s of that is addresses only, mostly reserved by the driver; it costs "
                "no memory\n",
                SIZE(findings->reserved_bytes));
    const char *label = "Try";
    for (const Advice *each = findings->advice; each < findings->advice + findings->advice_count;
         each++)
        fprintf(out, "%-11s%s: %s\n", once(&label), each->setting, each->reason);
}
