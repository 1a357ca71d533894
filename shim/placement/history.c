#include "shim/placement/history.h"

/* Measured on an H200 with migrating memory, in the bytes that a kernel reads over the link in the
 * same time: the two moves of a byte, and the fixed cost of moving a run of up to 32 MiB. */
#define LINK_BYTES_PER_NANOSECOND 50
#define ROUND_TRIP_PER_BYTE 4
#define ROUND_TRIP_PER_RUN (64 * MIB)
#define LONGEST_RUN (32 * MIB)

/* The first hold lasts for 8 round trips' worth of work, and the longest for 256. */
#define STRIKES_TO_HOLD 2
#define MOST_STRIKES 7

#define CLEARLY_FASTER 1.5F
#define SAMPLES_NEEDED 2
/* With each stay the pace at home is trusted a little less, so that it is taken again at times. */
#define DOUBT (255.F / 256)

uint64_t history_round_trip(size_t bytes) {
    return ROUND_TRIP_PER_BYTE * GRANULE +
           ROUND_TRIP_PER_RUN / (size_min(bytes, LONGEST_RUN) / GRANULE);
}

uint64_t history_link_time(uint64_t work) {
    return work / LINK_BYTES_PER_NANOSECOND;
}

void history_start_stay(History *history, uint64_t now) {
    history->work = history->work_then = 0;
    history->since = now;
}

static float take_pace(History *history, uint64_t now) {
    float pace = (float)(now - history->since) / (float)(history->work - history->work_then + 1);
    history->since = now;
    history->work_then = history->work;
    return pace;
}

static bool moving_is_faster(const History *history) {
    return history->samples >= SAMPLES_NEEDED &&
           history->home_pace > CLEARLY_FASTER * history->moving_pace;
}

static void end_stay(History *history, uint64_t round_trip, uint64_t now) {
    bool paid = history->work >= round_trip;
    history->moving_pace = take_pace(history, now);
    history->home_pace *= DOUBT;
    history->cycle = history->work;
    history->work = history->work_then = 0;
    if (paid || moving_is_faster(history))
        history->strikes = 0;
    else if (history->strikes < MOST_STRIKES)
        history->strikes++;
    if (history->strikes >= STRIKES_TO_HOLD) {
        history->hold = round_trip << (history->strikes + 1);
        history->samples = 0;
    }
}

/* The best pace counts, since the program may also pause for reasons of its own. */
static void go_on_holding(History *history, uint64_t now) {
    if (history->work - history->work_then >= size_max(history->cycle, 1)) {
        float pace = take_pace(history, now);
        if (!history->samples || pace < history->home_pace)
            history->home_pace = pace;
        history->samples = (uint8_t)size_min(history->samples + 1U, SAMPLES_NEEDED);
    }
    if (history->work >= history->hold || moving_is_faster(history))
        history->hold = 0;
}

void history_update(History *history, uint64_t work, uint64_t round_trip, uint64_t now) {
    history->work += work;
    if (history->hold)
        go_on_holding(history, now);
    else if (round_trip)
        end_stay(history, round_trip, now);
}
