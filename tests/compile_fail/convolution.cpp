#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

extern cx::Handle handle;

template <class T, class F>
const cx::TensorDescriptor<T, F>& tensor();
template <class T, class F>
const cx::FilterDescriptor<T, F>& filter();

template <class Compute, int N = 2>
void plan(const auto&... descriptors) {
  static_cast<void>(
      cx::plan_convolution<cx::Direction::forward>(handle, cx::ConvolutionDescriptor<Compute, N>{}, descriptors...));
}

using cx::bfloat16, cx::half, cx::NCHW, cx::NHWC;

extern cx::ForwardPlan<half> forward;
extern cx::BackwardDataPlan<half> backward_data;
extern cx::classic::Forward<half> classic;
extern cx::DeviceBuffer<half> a, b, c;
extern const cx::DeviceBuffer<half> constant;
extern cx::DeviceBuffer<float> floats;

void filter_type() {
#ifdef MISUSE_FILTER_TYPE  // error: the input and the filter must have the same element type
  plan<float>(tensor<half, NHWC>(), filter<float, NHWC>());
#else
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>());
#endif
}

void filter_format() {
#ifdef MISUSE_FILTER_FORMAT  // error: the input and the filter must have the same format
  plan<float>(tensor<half, NHWC>(), filter<half, NCHW>());
#else
  plan<float>(tensor<half, cx::Strided<4> >(), filter<half, NCHW>());
#endif
}

void spatial_rank() {
#ifdef MISUSE_SPATIAL_RANK  // error: must have the same spatial rank
  plan<float, 2>(tensor<half, cx::NDHWC>(), filter<half, cx::NDHWC>());
#else
  plan<float, 3>(tensor<half, cx::NDHWC>(), filter<half, cx::NDHWC>());
#endif
}

void double_in_float() {
#ifdef MISUSE_DOUBLE_IN_FLOAT  // error: double data computes in double
  plan<float>(tensor<double, NCHW>(), filter<double, NCHW>());
#else
  plan<double>(tensor<double, NCHW>(), filter<double, NCHW>());
#endif
}

void bfloat16_in_half() {
#ifdef MISUSE_BFLOAT16_IN_HALF  // error: only half data also in half
  plan<half>(tensor<bfloat16, NCHW>(), filter<bfloat16, NCHW>());
#else
  plan<half>(tensor<half, NCHW>(), filter<half, NCHW>());
#endif
}

void integer_data() {
#ifdef MISUSE_INTEGER_DATA  // error: convolution takes half, bfloat16, float or double
  plan<float>(tensor<int, NCHW>(), filter<int, NCHW>());
#else
  plan<float>(tensor<float, NCHW>(), filter<float, NCHW>());
#endif
}

void output_type() {
#ifdef MISUSE_OUTPUT_TYPE  // error: the input and the output must have the same element type
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>(), tensor<float, NHWC>());
#else
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>(), tensor<half, NHWC>());
#endif
}

void output_format() {
#ifdef MISUSE_OUTPUT_FORMAT  // error: the output and the filter must have the same format
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>(), tensor<half, NCHW>());
#else
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>(), tensor<half, cx::Strided<4> >());
#endif
}

void tensor_as_filter() {
#ifdef MISUSE_TENSOR_AS_FILTER  // error: no matching function
  plan<float>(tensor<half, NHWC>(), tensor<half, NHWC>());
#else
  plan<float>(tensor<half, NHWC>(), filter<half, NHWC>());
#endif
}

void short_padding() {
#ifdef MISUSE_SHORT_PADDING  // error: one value for each dimension
  cx::ConvolutionDescriptor<float, 3> convolution{{.padding = {1, 1}}};
#else
  cx::ConvolutionDescriptor<float, 3> convolution{{.padding = {1, 1, 1}}};
#endif
}

void four_dimensions() {
#ifdef MISUSE_FOUR_DIMENSIONS  // error: 1, 2 or 3 spatial dimensions
  cx::ConvolutionDescriptor<float, 4> convolution;
#else
  cx::ConvolutionDescriptor<float, 3> convolution;
#endif
}

void missing_operand() {
#ifdef MISUSE_MISSING_OPERAND  // error: a required operand was left out
  forward(handle, {.x = a, .y = c}, {});
#else
  forward(handle, {.x = a, .w = b, .y = c}, {});
#endif
}

void operand_type() {
#ifdef MISUSE_OPERAND_TYPE  // error: an operand has the wrong element type
  forward(handle, {.x = floats, .w = b, .y = c}, {});
#else
  forward(handle, {.x = a.span(), .w = b, .y = c}, {});
#endif
}

void const_output() {
#ifdef MISUSE_CONST_OUTPUT  // error: an operand that is written cannot be const
  forward(handle, {.x = a, .w = b, .y = constant}, {});
#else
  forward(handle, {.x = constant, .w = b, .y = c}, {});
#endif
}

void raw_pointer() {
#ifdef MISUSE_RAW_POINTER  // error: must be a DeviceBuffer or a DeviceSpan
  forward(handle, {.x = a.data(), .w = b, .y = c}, {});
#else
  forward(handle, {.x = cx::DeviceSpan{a.data(), a.size()}, .w = b, .y = c}, {});
#endif
}

void temporary_buffer() {
#ifdef MISUSE_TEMPORARY_BUFFER  // error: cannot be a temporary buffer
  forward(handle, {.x = a, .w = b, .y = std::move(c)}, {});
#else
  forward(handle, {.x = a, .w = b, .y = c}, {});
#endif
}

void other_directions_operands() {
#ifdef MISUSE_OTHER_DIRECTIONS_OPERANDS  // error: no match for call
  backward_data(handle, {.x = a, .w = b, .y = c}, {});
#else
  backward_data(handle, {.dy = a, .w = b, .dx = c}, {});
#endif
}

void other_directions_algorithm() {
#ifdef MISUSE_OTHER_DIRECTIONS_ALGORITHM  // error: no match for call
  classic(handle, {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1}, {.x = a, .w = b, .y = c}, {});
#else
  classic(handle, {CUDNN_CONVOLUTION_FWD_ALGO_GEMM}, {.x = a, .w = b, .y = c}, {});
#endif
}
