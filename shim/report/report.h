/* The report of UMSHIM_STATS. */
#pragma once

/* Call from the constructor: the report then comes after the program's destructors. */
void report_arrange(void);
