// This instruction set's table of kernels.
#include "common.h"

#define PL_QUOTE(name) #name
#define PL_NAME(name) PL_QUOTE(name)
#define PL_ENTRY(result, name, parameters) name,

namespace pl::PL_ISA {

extern const Kernels table;
const Kernels table{PL_NAME(PL_ISA), kLanes, PL_KERNELS(PL_ENTRY)};

}  // namespace pl::PL_ISA
