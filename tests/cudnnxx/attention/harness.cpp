#include "harness.hpp"

namespace testing {

void check_forward(AttentionResults actual, AttentionResults expected, cudnnDataType_t type) {
  CHECK(relative_error(actual.y, expected.y) <= tolerance(type));
  for (std::size_t i = 0; i < expected.log_sum_exp.size(); ++i) {
    if (std::isinf(expected.log_sum_exp[i])) actual.log_sum_exp[i] = expected.log_sum_exp[i] = 0;
  }
  CHECK(relative_error(actual.log_sum_exp, expected.log_sum_exp) <= tolerance(CUDNN_DATA_FLOAT));
}

void check_gradients(const AttentionResults& actual, const AttentionResults& expected, cudnnDataType_t type) {
  CHECK(relative_error(actual.dq, expected.dq) <= tolerance(type));
  CHECK(relative_error(actual.dk, expected.dk) <= tolerance(type));
  CHECK(relative_error(actual.dv, expected.dv) <= tolerance(type));
  if (actual.dbias) CHECK(relative_error(*actual.dbias, *expected.dbias) <= tolerance(type));
  if (actual.dsinks) CHECK(relative_error(*actual.dsinks, *expected.dsinks) <= tolerance(type));
}

}  // namespace testing
