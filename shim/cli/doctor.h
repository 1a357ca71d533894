/* umrun --doctor. */
#pragma once

/* `program` may be null. Returns 0 if a job would get GPU-visible memory, else 1. */
int doctor_run(const char *program);
