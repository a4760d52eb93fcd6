#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

using cx::half;

extern cx::Handle handle;
extern cx::TensorDescriptor<half, cx::NHWC> image;
extern cx::TensorDescriptor<half, cx::Strided<2>> matrix;
extern cx::TensorDescriptor<std::int8_t, cx::NHWC> bytes;
extern cx::TensorDescriptor<std::int64_t, cx::NHWC> longs;
extern cx::FilterDescriptor<half, cx::NHWC> filter;
extern cx::TransposedConvolutionDescriptor<float> transposed;
extern cx::RnnDescriptor<half, cx::RnnCell::gru> gru;
extern cx::RnnDescriptor<half, cx::RnnCell::lstm> lstm;
extern cx::DeviceBuffer<half> x, y;
extern cx::DeviceBuffer<float> floats;
extern cx::DeviceBuffer<std::int32_t> ints;
extern cx::DeviceBuffer<std::byte> raw;

void integer_activation() {
#ifdef MISUSE_INTEGER_ACTIVATION  // error: an activation takes half
  cx::ActivationDescriptor activation{bytes};
#else
  cx::ActivationDescriptor activation{image};
#endif
}

void gradient_without_output() {
#ifdef MISUSE_GRADIENT_WITHOUT_OUTPUT  // error: a required operand was left out
  cx::plan_backward(handle, cx::ActivationDescriptor{image})(handle, {.x = x, .dy = x, .dx = y}, {});
#else
  cx::plan_backward(handle, cx::ActivationDescriptor{image})(handle, {.x = x, .y = x, .dy = x, .dx = y}, {});
#endif
}

void integer_softmax() {
#ifdef MISUSE_INTEGER_SOFTMAX  // error: softmax takes half
  cx::SoftmaxDescriptor softmax{bytes};
#else
  cx::SoftmaxDescriptor softmax{matrix};
#endif
}

void lrn_of_a_matrix() {
#ifdef MISUSE_LRN_OF_A_MATRIX  // error: LRN takes half
  cx::LrnDescriptor lrn{matrix};
#else
  cx::LrnDescriptor lrn{image};
#endif
}

void pooling_of_a_matrix() {
#ifdef MISUSE_POOLING_OF_A_MATRIX  // error: pooling takes half
  static_assert(std::is_copy_constructible_v<cx::PoolingDescriptor<half, cx::Strided<2>>>);
#else
  static_assert(std::is_copy_constructible_v<cx::PoolingDescriptor<half, cx::Strided<3>>>);
#endif
}

void pooling_without_window() {
#ifdef MISUSE_POOLING_WITHOUT_WINDOW  // error: a dimension was left out
  cx::PoolingDescriptor pooling{image, {.mode = cx::PoolingMode::average}};
#else
  cx::PoolingDescriptor pooling{image, {.mode = cx::PoolingMode::average, .window = {2, 2}}};
#endif
}

void window_of_other_rank() {
#ifdef MISUSE_WINDOW_OF_OTHER_RANK  // error: one value for each dimension
  cx::PoolingDescriptor pooling{image, {.window = {2}}};
#else
  cx::PoolingDescriptor pooling{image, {.window = {2, 2}}};
#endif
}

void integer_pooling_gradient() {
#ifdef MISUSE_INTEGER_POOLING_GRADIENT  // error: a gradient takes half
  auto plan = cx::plan_backward(handle, cx::PoolingDescriptor{bytes, {.window = {2, 2}}});
#else
  auto plan = cx::plan_forward(handle, cx::PoolingDescriptor{bytes, {.window = {2, 2}}});
#endif
}

void integer_dropout() {
#ifdef MISUSE_INTEGER_DROPOUT  // error: dropout takes half
  cx::DropoutDescriptor dropout{bytes};
#else
  cx::DropoutDescriptor dropout{image};
#endif
}

void dropout_without_state() {
#ifdef MISUSE_DROPOUT_WITHOUT_STATE  // error: a required operand was left out
  cx::plan_forward(handle, cx::DropoutDescriptor{image})(handle, {.x = x, .y = y, .mask = raw}, {});
#else
  cx::plan_forward(handle, cx::DropoutDescriptor{image})(handle, {.x = x, .y = y, .mask = raw, .state = raw}, {});
#endif
}

void integer_reduction() {
#ifdef MISUSE_INTEGER_REDUCTION  // error: a reduction takes half
  cx::ReductionDescriptor sum{bytes};
#else
  cx::ReductionDescriptor sum{matrix};
#endif
}

void float_indices() {
#ifdef MISUSE_FLOAT_INDICES  // error: an operand has the wrong element type
  cx::plan_reduce_with_indices(handle, cx::ReductionDescriptor{image})(handle, {x, y, floats}, {});
#else
  cx::plan_reduce_with_indices(handle, cx::ReductionDescriptor{image})(handle, {x, y, ints}, {});
#endif
}

void bias_of_a_matrix() {
#ifdef MISUSE_BIAS_OF_A_MATRIX  // error: a bias gradient takes half
  auto plan = cx::plan_backward_bias(handle, matrix);
#else
  auto plan = cx::plan_backward_bias(handle, image);
#endif
}

void wide_integer_unary() {
#ifdef MISUSE_WIDE_INTEGER_UNARY  // error: an elementwise operation takes half
  auto plan = cx::plan_unary(handle, cx::UnaryOp::sqrt, longs);
#else
  auto plan = cx::plan_unary(handle, cx::UnaryOp::sqrt, image);
#endif
}

void binary_of_two_types() {
#ifdef MISUSE_BINARY_OF_TWO_TYPES  // error: the same element type
  auto plan = cx::plan_binary(handle, {}, image, bytes);
#else
  auto plan = cx::plan_binary(handle, {}, bytes, bytes);
#endif
}

void add_of_two_ranks() {
#ifdef MISUSE_ADD_OF_TWO_RANKS  // error: the same rank
  auto plan = cx::plan_add(handle, matrix, image);
#else
  auto plan = cx::plan_add(handle, image, image);
#endif
}

void wide_integer_set() {
#ifdef MISUSE_WIDE_INTEGER_SET  // error: set takes half
  auto plan = cx::plan_set(handle, longs);
#else
  auto plan = cx::plan_set(handle, bytes);
#endif
}

void integer_scale() {
#ifdef MISUSE_INTEGER_SCALE  // error: scale takes half
  auto plan = cx::plan_scale(handle, bytes);
#else
  auto plan = cx::plan_scale(handle, image);
#endif
}

void scale_without_value() {
#ifdef MISUSE_SCALE_WITHOUT_VALUE  // error: a required operand was left out
  cx::plan_scale(handle, image)(handle, {.y = y}, {});
#else
  cx::plan_scale(handle, image)(handle, {.y = y, .value = 2}, {});
#endif
}

void wide_integer_transform() {
#ifdef MISUSE_WIDE_INTEGER_TRANSFORM  // error: a transform takes half
  auto plan = cx::plan_transform(handle, image, longs);
#else
  auto plan = cx::plan_transform(handle, image, bytes);
#endif
}

void transform_of_two_ranks() {
#ifdef MISUSE_TRANSFORM_OF_TWO_RANKS  // error: the same rank
  auto plan = cx::plan_transform(handle, image, matrix);
#else
  auto plan = cx::plan_transform(handle, matrix, matrix);
#endif
}

void transposed_of_two_types() {
#ifdef MISUSE_TRANSPOSED_OF_TWO_TYPES  // error: the same element type
  auto plan = cx::plan_forward(handle, transposed, bytes, filter);
#else
  auto plan = cx::plan_forward(handle, transposed, image, filter);
#endif
}

void integer_grid() {
#ifdef MISUSE_INTEGER_GRID  // error: an affine grid takes half
  cx::AffineGridDescriptor<int> grid{{1, 2, 2}};
#else
  cx::AffineGridDescriptor<half> grid{{1, 2, 2}};
#endif
}

void sampler_of_a_matrix() {
#ifdef MISUSE_SAMPLER_OF_A_MATRIX  // error: a grid sampler takes half
  cx::GridSamplerDescriptor sampler{matrix, {1, 2, 2}};
#else
  cx::GridSamplerDescriptor sampler{image, {1, 2, 2}};
#endif
}

void half_ctc_loss() {
#ifdef MISUSE_HALF_CTC_LOSS  // error: the CTC loss takes float
  cx::CtcLossDescriptor<half> ctc{{9, 2, 5, 3}};
#else
  cx::CtcLossDescriptor<float> ctc{{9, 2, 5, 3}};
#endif
}

void integer_rnn() {
#ifdef MISUSE_INTEGER_RNN  // error: an RNN takes half
  static_assert(std::is_copy_constructible_v<cx::RnnDescriptor<std::int8_t, cx::RnnCell::gru>>);
#else
  static_assert(std::is_copy_constructible_v<cx::RnnDescriptor<float, cx::RnnCell::gru>>);
#endif
}

void gru_with_cell_state() {
#ifdef MISUSE_GRU_WITH_CELL_STATE  // error: does not take that operand
  cx::plan_inference(handle, gru)(handle, {.x = x, .cx = x, .weights = x, .y = y}, {});
#else
  cx::plan_inference(handle, lstm)(handle, {.x = x, .cx = x, .weights = x, .y = y}, {});
#endif
}

void training_without_reserve() {
#ifdef MISUSE_TRAINING_WITHOUT_RESERVE  // error: a required operand was left out
  cx::plan_training(handle, gru)(handle, {.x = x, .weights = x, .y = y}, {});
#else
  cx::plan_training(handle, gru)(handle, {.x = x, .weights = x, .y = y, .reserve = raw}, {});
#endif
}

void float_state() {
#ifdef MISUSE_FLOAT_STATE  // error: an operand has the wrong element type
  cx::plan_inference(handle, gru)(handle, {.x = x, .hx = floats, .weights = x, .y = y}, {});
#else
  cx::plan_inference(handle, gru)(handle, {.x = x, .hx = x, .weights = x, .y = y}, {});
#endif
}
