// This instruction set's table of kernels.
#include "common.h"

#define PL_ENTRY(result, name, parameters) name,

namespace pl::PL_ISA {

extern const Kernels table;
const Kernels table{kLanes, PL_KERNELS(PL_ENTRY)};

}  // namespace pl::PL_ISA
