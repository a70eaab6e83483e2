// This instruction set's table of kernels.
#include "common.h"
#include "transformer.h"

#define PL_ENTRY(result, name, parameters) name,

namespace pl::PL_ISA {

const TransformerKernels transformer_table{PL_TRANSFORMER_KERNELS(PL_ENTRY)};

extern const Kernels table;
const Kernels table{kLanes, &transformer_table, PL_KERNELS(PL_ENTRY)};

}  // namespace pl::PL_ISA
