#include <cudnnxx/cudnnxx.hpp>
#include <cudnnxx/fp8.hpp>

namespace cx = cudnnxx;
namespace cg = cudnnxx::graph;

using cx::half;

struct Block {
  cx::In<half> x;
  cx::In<double> wide;
  cx::Out<half> y;
  cx::InNumber alpha;
};
struct Scaled {
  cx::In<half> x;
  cx::InNumber alpha;
  float plain;
};
struct Other {
  cx::In<half> x;
};
struct Pair {
  cx::In<half> x;
  cx::Out<half> y;
};

extern cx::Handle handle;
extern cx::TensorDescriptor<half, cx::NHWC> image;
extern cx::TensorDescriptor<float, cx::NHWC> float_image;
extern cx::TensorDescriptor<double, cx::NHWC> double_image;
extern cx::ConvolutionDescriptor<float> convolution;
extern cx::ConvolutionDescriptor<std::int32_t> integer_convolution;
extern cg::Graph<Block> g;
extern cg::GraphPlan<Pair> plan;
extern cg::Value<half, cx::NHWC> x;
extern cg::Value<half, cx::NCHW> planar;
extern cg::Value<half, cx::Strided<3>> matrices;
extern cg::Value<half, cg::Filter<cx::NHWC>> w;
extern cg::Value<float, cx::NHWC> p;
extern cg::Value<bool, cx::NHWC> mask;
extern cx::DeviceBuffer<half> halves;
extern cx::DeviceBuffer<float> floats;

void concat_of_two_types() {
#ifdef MISUSE_CONCAT_OF_TWO_TYPES  // error: concat takes two values of one element type
  static_cast<void>(concat(x, p, 1));
#else
  static_cast<void>(concat(x, cg::cast<half>(p), 1));
#endif
}

void permutation_too_short() {
#ifdef MISUSE_PERMUTATION_TOO_SHORT  // error: this list needs one value for each dimension
  static_cast<void>(permute(x, {1, 0}));
#else
  static_cast<void>(permute(x, {1, 0, 2, 3}));
#endif
}

void floating_seed(const cg::Value<std::int64_t, cx::NHWC>& integer) {
#ifdef MISUSE_FLOATING_SEED  // error: an argument has the wrong element type
  static_cast<void>(random(cg::Distribution::normal, image, {.seed = p, .offset = integer}));
#else
  static_cast<void>(random(cg::Distribution::normal, image, {.seed = integer, .offset = integer}));
#endif
}

void fp8_times_half() {
#ifdef MISUSE_FP8_TIMES_HALF  // error: both factors must have the same element type
  static_cast<void>(matmul(cg::cast<cx::float8_e4m3>(matrices), matrices));
#else
  static_cast<void>(matmul(cg::cast<cx::float8_e4m3>(matrices), cg::cast<cx::float8_e5m2>(matrices)));
#endif
}

void grouped_floats(const cg::Value<std::int32_t, cx::Strided<3>>& starts) {
#ifdef MISUSE_GROUPED_FLOATS  // error: grouped_matmul takes two half or two bfloat16 values
  static_cast<void>(grouped_matmul(matrices, cg::cast<float>(matrices), starts));
#else
  static_cast<void>(grouped_matmul(matrices, matrices, starts));
#endif
}

void missing_binding() {
#ifdef MISUSE_MISSING_BINDING  // error: a required operand was left out
  plan(handle, {.x = halves}, {});
#else
  plan(handle, {.x = halves, .y = halves}, {});
#endif
}

void binding_of_another_type() {
#ifdef MISUSE_BINDING_OF_ANOTHER_TYPE  // error: an operand has the wrong element type
  plan(handle, {.x = floats, .y = halves}, {});
#else
  plan(handle, {.x = halves, .y = halves}, {});
#endif
}

void input_from_an_output() {
#ifdef MISUSE_INPUT_FROM_AN_OUTPUT  // error: input must be an In field
  static_cast<void>(g.input<&Block::y>(image));
#else
  static_cast<void>(g.input<&Block::x>(image));
#endif
}

void output_to_an_input() {
#ifdef MISUSE_OUTPUT_TO_AN_INPUT  // error: output must be an Out field
  static_cast<void>(g.output<&Block::x>(p));
#else
  static_cast<void>(g.output<&Block::y>(p));
#endif
}

void field_of_another_struct() {
#ifdef MISUSE_FIELD_OF_ANOTHER_STRUCT  // error: must belong to the graph
  static_cast<void>(g.input<&Other::x>(image));
#else
  static_cast<void>(g.input<&Block::x>(image));
#endif
}

void descriptor_of_another_type() {
#ifdef MISUSE_DESCRIPTOR_OF_ANOTHER_TYPE  // error: must have one element type
  static_cast<void>(g.input<&Block::x>(float_image));
#else
  static_cast<void>(g.input<&Block::x>(image));
#endif
}

void double_data() {
#ifdef MISUSE_DOUBLE_DATA  // error: takes no double data
  static_cast<void>(g.input<&Block::wide>(double_image));
#else
  static_cast<void>(g.input<&Block::x>(image));
#endif
}

void number_in_a_plain_float(cg::Graph<Scaled>& scaled) {
#ifdef MISUSE_NUMBER_IN_A_PLAIN_FLOAT  // error: number must be an InNumber field
  static_cast<void>(scaled.number<&Scaled::plain>());
#else
  static_cast<void>(scaled.number<&Scaled::alpha>());
#endif
}

void number_left_out(const cg::GraphPlan<Scaled>& scaled, cx::DeviceSpan<half> memory, cx::Workspace& scratch) {
#ifdef MISUSE_NUMBER_LEFT_OUT  // error: a required operand was left out
  scaled(handle, {.x = memory}, scratch);
#else
  scaled(handle, {.x = memory, .alpha = 0}, scratch);
#endif
}

void number_from_a_tensor() {
#ifdef MISUSE_NUMBER_FROM_A_TENSOR  // error: number must be an InNumber field
  static_cast<void>(g.number<&Block::x>());
#else
  static_cast<void>(g.number<&Block::alpha>());
#endif
}

void mixed_ranks() {
#ifdef MISUSE_MIXED_RANKS  // error: must have the same rank
  static_cast<void>(x + matrices);
#else
  static_cast<void>(x + p);
#endif
}

void mixed_formats() {
#ifdef MISUSE_MIXED_FORMATS  // error: must have the same format, or be strided
  static_cast<void>(x * planar);
#else
  static_cast<void>(planar * planar);
#endif
}

void arithmetic_on_bool() {
#ifdef MISUSE_ARITHMETIC_ON_BOOL  // error: arithmetic takes no bool value
  static_cast<void>(x * mask);
#else
  static_cast<void>(x * cast<float>(mask));
#endif
}

void numeric_condition() {
#ifdef MISUSE_NUMERIC_CONDITION  // error: a condition must be a bool value
  static_cast<void>(select(x, x, 0));
#else
  static_cast<void>(select(mask, x, 0));
#endif
}

void input_and_filter_exchanged() {
#ifdef MISUSE_INPUT_AND_FILTER_EXCHANGED  // error: filter must come from a FilterDescriptor
  static_cast<void>(convolve(convolution, w, x));
#else
  static_cast<void>(convolve(convolution, x, w));
#endif
}

void factors_of_two_types() {
#ifdef MISUSE_FACTORS_OF_TWO_TYPES  // error: both factors must have the same element type
  static_cast<void>(convolve(convolution, relu(x), w));
#else
  static_cast<void>(convolve(convolution, cast<half>(relu(x)), w));
#endif
}

void wrong_compute_type() {
#ifdef MISUSE_WRONG_COMPUTE_TYPE  // error: int8 data computes in int32 and the rest in float
  static_cast<void>(convolve(integer_convolution, x, w));
#else
  static_cast<void>(convolve(convolution, x, w));
#endif
}

void matmul_of_two_ranks() {
#ifdef MISUSE_MATMUL_OF_TWO_RANKS  // error: matmul takes two values of one rank
  static_cast<void>(matmul(matrices, x));
#else
  static_cast<void>(matmul(matrices, matrices));
#endif
}

void window_of_another_rank() {
#ifdef MISUSE_WINDOW_OF_ANOTHER_RANK  // error: one value for each dimension
  static_cast<void>(max_pool({.size = {2, 2, 2}}, x));
#else
  static_cast<void>(max_pool({.size = {2, 2}}, x));
#endif
}

void missing_argument() {
#ifdef MISUSE_MISSING_ARGUMENT  // error: a required argument was left out
  static_cast<void>(layer_norm(x, {.scale = p}));
#else
  static_cast<void>(layer_norm(x, {.scale = p, .bias = p}));
#endif
}

void half_batch_norm_scale() {
#ifdef MISUSE_HALF_BATCH_NORM_SCALE  // error: an argument has the wrong element type
  static_cast<void>(batch_norm(x, {.scale = x, .bias = p}));
#else
  static_cast<void>(batch_norm(x, {.scale = p, .bias = p}));
#endif
}
