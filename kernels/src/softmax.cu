#include "kernels/softmax.hpp"
#include "row_launch.cuh"

namespace kernels {

void launch(const Softmax& args, const Queue& queue) { launch_rows<32>("softmax", args, queue); }
void launch(const SoftmaxBackward& args, const Queue& queue) { launch_rows<16>("softmax gradient", args, queue); }

}  // namespace kernels
