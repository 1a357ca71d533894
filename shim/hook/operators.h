/* C++ new and delete. */
#pragma once

void operators_init(void);
void operators_apply_settings(void);
