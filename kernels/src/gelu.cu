#include "kernels/gelu.hpp"
#include "row_launch.cuh"

namespace kernels {

void launch(const Gelu& args, const Queue& queue) { launch_half_rows<32>("GELU", args, queue); }
void launch(const GeluBackward& args, const Queue& queue) { launch_half_rows<16>("GELU gradient", args, queue); }

}  // namespace kernels
