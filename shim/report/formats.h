/* The two forms of the report. */
#pragma once

#include "shim/report/findings.h"

#include <stdio.h>

void format_text(FILE *out, const Findings *findings);
void format_json(FILE *out, const Findings *findings);
