#include <stdlib.h>

void choose_devices(void);

void choose_devices(void) {
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
}
