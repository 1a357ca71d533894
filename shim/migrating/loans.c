#include "shim/migrating/loans.h"

#include "cuda/driver.h"
#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/blocks/residency.h"
#include "shim/driver/events.h"
#include "shim/driver/submission.h"
#include "shim/migrating/userfault.h"
#include "shim/migrating/workers.h"
#include "shim/observe/counters.h"

#include <sys/mman.h>

#define MOST_LOANS 1024
#define MOST_SPARE 32
#define TERM MILLISECOND
#define LONGEST_TERM (16 * TERM)

typedef struct Loan {
    char agreed[LINK_UNIT]; /* what both sides held when they last matched */
    Span span;
    bool racing;
    struct Loan *next;
} Loan;

_Atomic size_t loans_out, loans_racing;

static Loan *loans, *spare;
static size_t spare_count;
static size_t pinned_count; /* at the last recall of all */
static uint64_t expiry, racing_since;

/* A trap that takes a loan's pages. It lasts for one recall, or mlockall would wait on it. */
static char *recalled;

static void start_racing(Loan *loan) {
    loans_racing += !loan->racing;
    loan->racing = true;
}

/* From when the borrower can run, however long the copy took. */
static void extend_term(void) {
    uint64_t now = clock_now();
    racing_since = loans_racing == 1 ? now : racing_since;
    expiry = size_min(now + TERM, racing_since + LONGEST_TERM);
}

void loans_lend(uintptr_t address) {
    if (loans_out >= pinned_count + MOST_LOANS)
        loans_recall(ALL_ADDRESSES);
    Loan *loan = spare ? spare : maps_create(sizeof *loan, 0);
    if (!loan)
        log_fatal("out of memory for the data at %#zx, which is on the GPU", address);
    if (loan == spare) {
        spare = loan->next;
        spare_count--;
    }
    loan->span = loans_unit(address);
    loan->racing = false;
    loan->next = loans;
    loans = loan;
    /* Counted before the look at the GPU: a submission either is seen here, or sees the loan. */
    loans_out++;
    if (!submissions_all_done())
        start_racing(loan);

    CUresult error = link_read(loan->agreed, loan->span.start);
    if (error)
        log_fatal("the data at %#zx was on the GPU, and was lost there with %s; with "
                  "UMSHIM_PREFETCH=never it stays on the host",
                  address, driver_error_name(error));
    residency_note_touch(loan->span);
    _Atomic uint8_t *count = &residency_granule(address)->loans;
    *count = (uint8_t)size_min(*count + 1U, UINT8_MAX);
    counter_add(COUNTER_LENT_BYTES, LINK_UNIT);
    if (!userfault_fill(loan->span, loan->agreed))
        log_fatal("cannot bring the data at %#zx from the GPU: %s", address, strerror(errno));
    if (loan->racing)
        extend_term();
}

size_t loans_bytes_in(Span span) {
    size_t bytes = 0;
    for (const Loan *each = loans; each; each = each->next)
        bytes += span_overlaps(each->span, span) ? LINK_UNIT : 0;
    return bytes;
}

static CUresult write_back(const Loan *loan, const char *contents) {
    if (!memcmp(contents, loan->agreed, LINK_UNIT))
        return CUDA_SUCCESS;
    return loan->racing ? link_write_changes(loan->span.start, contents, loan->agreed)
                        : link_write(loan->span.start, contents);
}

/* Pinned pages stay where they are, and each side is given the other's changes there. */
static CUresult exchange_in_place(Loan *loan) {
    static char scratch[LINK_UNIT];
    volatile char *pages = (char *)loan->span.start;
    CUresult error = write_back(loan, memcpy(scratch, (const char *)loan->span.start, LINK_UNIT));
    start_racing(loan);
    if (error || (error = link_read(loan->agreed, loan->span.start)))
        return error;
    for (size_t i = 0; i < LINK_UNIT; i++)
        if (loan->agreed[i] != scratch[i])
            pages[i] = loan->agreed[i];
    return CUDA_SUCCESS;
}

/* Returns false if the loan stays out. After a GPU fault the CPU keeps what it has. */
static bool recall(Loan *loan, CUresult *error) {
    if (*error)
        return false;
    recalled = recalled ? recalled : userfault_make_trap(LINK_UNIT);
    if (!recalled || !userfault_take(loan->span, recalled)) {
        *error = exchange_in_place(loan);
        return false;
    }
    if ((*error = write_back(loan, recalled)))
        userfault_fill(loan->span, recalled);
    userfault_empty(span_of(recalled, LINK_UNIT));
    return !*error;
}

/* The counts fall only once the writes have arrived, since submissions go by them. */
static void retire(Loan *ended) {
    for (Loan *each = ended; each; each = ended) {
        ended = each->next;
        loans_racing -= each->racing;
        loans_out--;
        if (spare_count == MOST_SPARE) {
            munmap(each, sizeof *each);
        } else {
            each->next = spare;
            spare = each;
            spare_count++;
        }
    }
}

/* Ends the loans in `span`: all of them, or with `error` those that can be recalled. */
static Loan *end_loans(Span span, CUresult *error) {
    Loan *ended = NULL;
    for (Loan **link = &loans, *each = NULL; (each = *link);) {
        if (span_overlaps(each->span, span) && (!error || recall(each, error))) {
            *link = each->next;
            each->next = ended;
            ended = each;
        } else {
            link = &each->next;
        }
    }
    return ended;
}

bool loans_recall(Span span) {
    CUresult error = CUDA_SUCCESS;
    Loan *ended = end_loans(span, &error);
    CUresult gpu_fault = ended || error ? link_finish() : CUDA_SUCCESS;
    /* After a fault every call of the program's fails too, so no kernel can miss the writes. */
    if (error && !gpu_fault)
        log_fatal("what the CPU has written cannot be sent to the GPU: %s",
                  driver_error_name(error));
    if (recalled)
        munmap(recalled, LINK_UNIT);
    recalled = NULL;
    retire(ended);
    if (span_contains(span, ALL_ADDRESSES)) {
        pinned_count = loans_out;
        racing_since = clock_now() + TERM * pinned_count;
        expiry = racing_since + TERM;
    }
    return !loans_bytes_in(span);
}

void loans_cancel(Span span) {
    retire(end_loans(span, NULL));
}

uint64_t loans_expire(void) {
    if (loans_racing && clock_now() >= expiry)
        loans_recall(ALL_ADDRESSES);
    return loans_racing ? expiry : 0;
}

static CUresult recall_all(Errand *errand) {
    (void)errand;
    loans_recall(ALL_ADDRESSES);
    return CUDA_SUCCESS;
}

void loans_recall_all(void) {
    worker_call(&pager, recall_all, NULL, NULL);
}

ON_EVENT(forked, (void)) {
    loans_out = loans_racing = 0;
}
