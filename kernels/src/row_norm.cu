#include "kernels/row_norm.hpp"
#include "row_launch.cuh"

namespace kernels {

void launch(const RowNorm& args, const Queue& queue) { launch_rows<16, 32>("norm", args, queue); }
void launch(const RowNormBackward& args, const Queue& queue) { launch_rows<8>("norm gradient", args, queue); }

}  // namespace kernels
