#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

using cx::half;
using Fusion = cx::BatchNormFusion;

extern cx::Handle handle;
extern cx::TensorDescriptor<half, cx::NHWC> image;
extern cx::BatchNormTrainingPlan<half> training;
extern cx::BatchNormTrainingPlan<half, Fusion::add_relu> training_add;
extern cx::BatchNormInferencePlan<half> inference;
extern cx::BatchNormBackwardPlan<half, Fusion::relu> backward_relu;
extern cx::DeviceBuffer<half> x, y;
extern cx::DeviceBuffer<float> p;

void integer_data() {
#ifdef MISUSE_INTEGER_DATA  // error: batch norm takes half, bfloat16, float or double
  static_assert(!std::is_empty_v<cx::BatchNormDescriptor<std::int8_t, cx::NHWC>>);
#else
  static_assert(!std::is_empty_v<cx::BatchNormDescriptor<float, cx::NHWC>>);
#endif
}

void rank_two() {
#ifdef MISUSE_RANK_TWO  // error: batch norm takes a tensor of rank 3, 4 or 5
  static_assert(!std::is_empty_v<cx::BatchNormDescriptor<float, cx::Strided<2>>>);
#else
  static_assert(!std::is_empty_v<cx::BatchNormDescriptor<float, cx::Strided<3>>>);
#endif
}

void other_format() {
#ifdef MISUSE_OTHER_FORMAT  // error: must be the batch norm's
  cx::BatchNormDescriptor<half, cx::NCHW> norm{image};
#else
  cx::BatchNormDescriptor<half, cx::NHWC> norm{image};
#endif
}

void half_parameters() {
#ifdef MISUSE_HALF_PARAMETERS  // error: an operand has the wrong element type
  training(handle, {.x = x, .y = y, .scale = x, .bias = p}, {});
#else
  training(handle, {.x = x, .y = y, .scale = p, .bias = p}, {});
#endif
}

void half_a_running_pair() {
#ifdef MISUSE_HALF_A_RUNNING_PAIR  // error: a required operand was left out
  training(handle, {.x = x, .y = y, .scale = p, .bias = p, .running = {{.mean = p}}}, {});
#else
  training(handle, {.x = x, .y = y, .scale = p, .bias = p, .running = {{.mean = p, .variance = p}}}, {});
#endif
}

void half_a_saved_pair() {
#ifdef MISUSE_HALF_A_SAVED_PAIR  // error: a required operand was left out
  training(handle, {.x = x, .y = y, .scale = p, .bias = p, .saved = {{.inv_std = p}}}, {});
#else
  training(handle, {.x = x, .y = y, .scale = p, .bias = p, .saved = {{.mean = p, .inv_std = p}}}, {});
#endif
}

void inference_without_statistics() {
#ifdef MISUSE_INFERENCE_WITHOUT_STATISTICS  // error: a required operand was left out
  inference(handle, {.x = x, .y = y, .scale = p, .bias = p}, {});
#else
  inference(handle, {.x = x, .y = y, .scale = p, .bias = p, .running = {.mean = p, .variance = p}}, {});
#endif
}

void addend_without_fusion() {
#ifdef MISUSE_ADDEND_WITHOUT_FUSION  // error: does not take that operand
  training(handle, {.x = x, .z = x, .y = y, .scale = p, .bias = p}, {});
#else
  training_add(handle, {.x = x, .z = x, .y = y, .scale = p, .bias = p}, {});
#endif
}

void fusion_without_addend() {
#ifdef MISUSE_FUSION_WITHOUT_ADDEND  // error: a required operand was left out
  training_add(handle, {.x = x, .y = y, .scale = p, .bias = p}, {});
#else
  training(handle, {.x = x, .y = y, .scale = p, .bias = p}, {});
#endif
}

void relu_gradient_without_output() {
#ifdef MISUSE_RELU_GRADIENT_WITHOUT_OUTPUT  // error: a required operand was left out
  backward_relu(handle, {.x = x, .dy = y, .dx = x, .scale = p, .bias = p, .dscale = p, .dbias = p}, {});
#else
  backward_relu(handle, {.x = x, .y = y, .dy = y, .dx = x, .scale = p, .bias = p, .dscale = p, .dbias = p}, {});
#endif
}
