/* Other devices reach memory by its pages, and would go on using those that a piece has left. */
#pragma once

/* What shows that one may be doing so in this process, or null. Linux does not tell where. */
const char *dma_sign(void);
