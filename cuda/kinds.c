#include "cuda/kinds.h"

const KindInfo kind_infos[MEMORY_KINDS] = {
#define KIND(id, name, api_value, traits, operations) {name, api_value, traits},
#include "cuda/kinds.def"
#undef KIND
};
