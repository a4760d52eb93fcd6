#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;
namespace cg = cudnnxx::graph;

using cx::half;
using cx::fused::Residual;

extern cx::Handle handle;
extern cx::ConvolutionDescriptor<float> convolution;
extern cx::ConvolutionDescriptor<std::int32_t> integer_convolution;
template <class T>
const cx::TensorDescriptor<T, cx::NHWC> image{{1, 1, 1, 1}};
template <class T>
const cx::FilterDescriptor<T, cx::NHWC> filter{{1, 1, 1, 1}};
extern cg::GraphPlan<cx::fused::BiasActivationOperands<half>> plain;
extern cg::GraphPlan<cx::fused::BiasActivationOperands<half, Residual::add>> residual;
extern cg::GraphPlan<cx::fused::QuantizedOperands<>> quantized;
extern cx::DeviceBuffer<half> h;
extern cx::DeviceBuffer<float> f;
extern cx::DeviceBuffer<std::int8_t> q;

void residual_left_out() {
#ifdef MISUSE_RESIDUAL_LEFT_OUT  // error: a required operand was left out
  residual(handle, {.x = h, .w = h, .bias = h, .y = h}, {});
#else
  residual(handle, {.x = h, .w = h, .bias = h, .z = h, .y = h}, {});
#endif
}

void residual_not_planned() {
#ifdef MISUSE_RESIDUAL_NOT_PLANNED  // error: does not take that operand
  plain(handle, {.x = h, .w = h, .bias = h, .z = h, .y = h}, {});
#else
  plain(handle, {.x = h, .w = h, .bias = h, .y = h}, {});
#endif
}

void scale_of_no_residual() {
#ifdef MISUSE_SCALE_OF_NO_RESIDUAL  // error: does not take that operand
  quantized(handle, {.x = q, .w = q, .scale = f, .bias = f, .y = q, .z_scale = 2}, {});
#else
  quantized(handle, {.x = q, .w = q, .scale = f, .bias = f, .y = q}, {});
#endif
}

void integer_bias_activation() {
#ifdef MISUSE_INTEGER_BIAS_ACTIVATION  // error: int8 has quantized
  static_cast<void>(cx::fused::bias_activation(integer_convolution, image<std::int8_t>, filter<std::int8_t>));
#else
  static_cast<void>(cx::fused::bias_activation(convolution, image<half>, filter<half>));
#endif
}

void quantized_half() {
#ifdef MISUSE_QUANTIZED_HALF  // error: quantized takes an int8 input
  static_cast<void>(cx::fused::quantized(convolution, image<half>, filter<half>));
#else
  static_cast<void>(cx::fused::quantized(integer_convolution, image<std::int8_t>, filter<std::int8_t>));
#endif
}

void float_statistics() {
#ifdef MISUSE_FLOAT_STATISTICS  // error: only in half or bfloat16
  static_cast<void>(cx::fused::forward_statistics(convolution, image<float>, filter<float>));
#else
  static_cast<void>(cx::fused::forward_statistics(convolution, image<half>, filter<half>));
#endif
}
