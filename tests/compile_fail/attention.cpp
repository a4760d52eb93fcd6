#include <cudnnxx/cudnnxx.hpp>
#include <cudnnxx/fp8.hpp>

namespace cx = cudnnxx;

using cx::half;

constexpr cx::AttentionFeatures biased{.bias = true};
constexpr cx::AttentionFeatures padded{.padding = true};
constexpr cx::AttentionFeatures dropping{.dropout = true};

extern cx::Handle handle;
extern cx::AttentionTensor<half> heads;
extern cx::AttentionTensor<cx::bfloat16> bfloat16_heads;
extern cx::TensorDescriptor<half, cx::NHWC> image;
extern cx::AttentionDescriptor<half> plain;
extern cx::AttentionInferencePlan<half> inference;
extern cx::AttentionInferencePlan<half, padded> padded_inference;
extern cx::AttentionTrainingPlan<half, dropping> training;
extern cx::AttentionBackwardPlan<half, biased> backward;
extern cx::DeviceBuffer<half> x, y;
extern cx::DeviceBuffer<float> saved;
extern cx::DeviceBuffer<std::int32_t> lengths;
extern cx::DeviceBuffer<std::int64_t> state;

using Paged = cx::AttentionDescriptor<half, cx::AttentionFeatures{.paged = true}>;
using Ragged = cx::AttentionDescriptor<half, cx::AttentionFeatures{.ragged = true}>;
extern Paged paged;
extern Ragged ragged;
extern cx::AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true}> sinking;
extern cx::AttentionDescriptor<cx::float8_e4m3> in_float8;

void paged_without_sequences() {
#ifdef MISUSE_PAGED_WITHOUT_SEQUENCES  // error: needs its AttentionSequences
  Paged attention{heads, heads, heads};
#else
  Paged attention{heads, heads, heads, cx::AttentionSequences<>{.count = 1, .max_queries = 1, .max_keys = 8}};
#endif
}

void sequences_without_a_limit() {
#ifdef MISUSE_SEQUENCES_WITHOUT_A_LIMIT  // error: a dimension was left out
  Ragged attention{heads, heads, heads, cx::AttentionSequences<>{.count = 1, .max_queries = 8}};
#else
  Ragged attention{heads, heads, heads, cx::AttentionSequences<>{1, 8, 8}, {.causal = cx::Causal::top_left}};
#endif
}

void no_page_table() {
  const auto plan = cx::plan_inference(handle, paged);
#ifdef MISUSE_NO_PAGE_TABLE  // error: a required operand was left out
  plan(handle, {.q = x, .k = x, .v = x, .q_lengths = lengths, .kv_lengths = lengths, .y = y}, {});
#else
  plan(handle, {.q = x, .k = x, .v = x, .q_lengths = lengths, .kv_lengths = lengths, .y = y, .page_table = lengths},
       {});
#endif
}

void wide_offsets() {
  const auto plan = cx::plan_inference(handle, ragged);
#ifdef MISUSE_WIDE_OFFSETS  // error: an operand has the wrong element type
  plan(handle, {.q = x, .k = x, .v = x, .y = y, .q_offsets = state, .kv_offsets = lengths}, {});
#else
  plan(handle, {.q = x, .k = x, .v = x, .y = y, .q_offsets = lengths, .kv_offsets = lengths}, {});
#endif
}

void no_sinks() {
#ifdef MISUSE_NO_SINKS  // error: a required operand was left out
  cx::plan_inference(handle, sinking)(handle, {.q = x, .k = x, .v = x, .y = y}, {});
#else
  cx::plan_inference(handle, sinking)(handle, {.q = x, .k = x, .v = x, .y = y, .sinks = saved}, {});
#endif
}

void paged_backward() {
#ifdef MISUSE_PAGED_BACKWARD  // error: a paged attention has no backward pass
  const auto plan = cx::plan_backward(handle, paged);
#else
  const auto plan = cx::plan_backward(handle, ragged);
#endif
}

void training_in_float8() {
#ifdef MISUSE_TRAINING_IN_FLOAT8  // error: attention in FP8 is for inference only
  const auto plan = cx::plan_training(handle, in_float8);
#else
  const auto plan = cx::plan_inference(handle, in_float8);
#endif
}

void float_data() {
#ifdef MISUSE_FLOAT_DATA  // error: attention takes half or bfloat16 data
  static_assert(std::is_copy_constructible_v<cx::AttentionDescriptor<float>>);
#else
  static_assert(std::is_copy_constructible_v<cx::AttentionDescriptor<cx::bfloat16>>);
#endif
}

void mixed_types() {
#ifdef MISUSE_MIXED_TYPES  // error: must have its element type
  cx::AttentionDescriptor attention{heads, heads, bfloat16_heads};
#else
  cx::AttentionDescriptor attention{heads, heads, heads};
#endif
}

void image_format() {
#ifdef MISUSE_IMAGE_FORMAT  // error: attention takes Strided<4> tensors
  cx::AttentionDescriptor attention{image, heads, heads};
#else
  cx::AttentionDescriptor attention{heads, heads, heads};
#endif
}

void output_of_another_type() {
#ifdef MISUSE_OUTPUT_OF_ANOTHER_TYPE  // error: must have its element type
  static_cast<void>(plain.with_output(bfloat16_heads));
#else
  static_cast<void>(plain.with_output(heads));
#endif
}

void dimension_left_out() {
#ifdef MISUSE_DIMENSION_LEFT_OUT  // error: a dimension was left out
  auto q = cx::heads_first<half>({.batch = 1, .heads = 2, .length = 3});
#else
  auto q = cx::heads_first<half>({.batch = 1, .heads = 2, .length = 3, .head_size = 8});
#endif
}

void feature_without_bias() {
#ifdef MISUSE_FEATURE_WITHOUT_BIAS  // error: needs the bias's descriptor
  cx::AttentionDescriptor<half, biased> attention{heads, heads, heads};
#else
  cx::AttentionDescriptor<half, biased> attention{heads, heads, heads, heads};
#endif
}

void bias_without_feature() {
#ifdef MISUSE_BIAS_WITHOUT_FEATURE  // error: only an attention with the bias feature takes a bias
  cx::AttentionDescriptor<half, padded> attention{heads, heads, heads, heads};
#else
  cx::AttentionDescriptor<half, padded> attention{heads, heads, heads};
#endif
}

void gradient_of_no_bias() {
#ifdef MISUSE_GRADIENT_OF_NO_BIAS  // error: the bias_gradient feature needs the bias feature
  static_assert(
      std::is_copy_constructible_v<cx::AttentionDescriptor<half, cx::AttentionFeatures{.bias_gradient = true}>>);
#else
  static_assert(std::is_copy_constructible_v<
                cx::AttentionDescriptor<half, cx::AttentionFeatures{.bias = true, .bias_gradient = true}>>);
#endif
}

void unplanned_lengths() {
#ifdef MISUSE_UNPLANNED_LENGTHS  // error: does not take that operand
  inference(handle, {.q = x, .k = x, .v = x, .q_lengths = lengths, .kv_lengths = lengths, .y = y}, {});
#else
  padded_inference(handle, {.q = x, .k = x, .v = x, .q_lengths = lengths, .kv_lengths = lengths, .y = y}, {});
#endif
}

void half_of_the_lengths() {
#ifdef MISUSE_HALF_OF_THE_LENGTHS  // error: a required operand was left out
  padded_inference(handle, {.q = x, .k = x, .v = x, .kv_lengths = lengths, .y = y}, {});
#else
  inference(handle, {.q = x, .k = x, .v = x, .y = y}, {});
#endif
}

void seed_on_the_host() {
#ifdef MISUSE_SEED_ON_THE_HOST  // error: an operand must be a DeviceBuffer or a DeviceSpan
  training(handle, {.q = x, .k = x, .v = x, .seed = 7, .offset = state, .y = y, .log_sum_exp = saved}, {});
#else
  training(handle, {.q = x, .k = x, .v = x, .seed = state, .offset = state, .y = y, .log_sum_exp = saved}, {});
#endif
}

void half_log_sum_exp() {
#ifdef MISUSE_HALF_LOG_SUM_EXP  // error: an operand has the wrong element type
  training(handle, {.q = x, .k = x, .v = x, .seed = state, .offset = state, .y = y, .log_sum_exp = y}, {});
#else
  training(handle, {.q = x, .k = x, .v = x, .seed = state, .offset = state, .y = y, .log_sum_exp = saved}, {});
#endif
}

void backward_without_bias() {
#ifdef MISUSE_BACKWARD_WITHOUT_BIAS  // error: a required operand was left out
  backward(handle, {.q = x, .k = x, .v = x, .y = x, .log_sum_exp = saved, .dy = x, .dq = y, .dk = y, .dv = y}, {});
#else
  backward(handle,
           {.q = x, .k = x, .v = x, .bias = x, .y = x, .log_sum_exp = saved, .dy = x, .dq = y, .dk = y, .dv = y}, {});
#endif
}
