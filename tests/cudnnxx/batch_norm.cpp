// Batch norm plans against the reference, in every type, format and mode.

#include "batch_norm_case.hpp"

using cx::bfloat16, cx::half;
using Mode = cx::BatchNormMode;
using testing::gpu;

namespace {

template <class T, class F>
void check_modes(const auto&... shape) {
  for (const Mode mode : {Mode::spatial, Mode::spatial_persistent, Mode::per_activation}) {
    testing::BatchNormCase<T, F>{cx::TensorDescriptor<T, F>{shape...}, {.mode = mode}}.check_all_passes();
  }
}

}  // namespace

TEMPLATE_TEST_CASE("batch norm matches the reference in every format and mode", "[gpu][batch_norm]", half, bfloat16,
                   float, double) {
  NEEDS_GPU();
  using T = TestType;
  check_modes<T, cx::NCW>(cx::TensorShape<3>{9, 8, 30});
  check_modes<T, cx::NWC>(cx::TensorShape<3>{9, 8, 30});
  check_modes<T, cx::NCHW>(cx::TensorShape<4>{9, 3, 5, 7});
  check_modes<T, cx::NHWC>(cx::TensorShape<4>{9, 8, 5, 6});
  check_modes<T, cx::NHWC>(cx::TensorShape<4>{9, 3, 5, 7});
  check_modes<T, cx::NCDHW>(cx::TensorShape<5>{9, 8, 2, 3, 5});
  check_modes<T, cx::NDHWC>(cx::TensorShape<5>{9, 8, 2, 3, 5});
  check_modes<T, cx::Strided<4>>(cx::Dims<4>{9, 8, 5, 6}, cx::Dims<4>{480, 1, 96, 16});
  check_modes<T, cx::Strided<5>>(cx::Dims<5>{9, 3, 2, 3, 5}, cx::Dims<5>{400, 100, 40, 12, 2});
}
