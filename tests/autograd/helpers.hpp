#pragma once

#include <autograd/autograd.hpp>
#include <filesystem>
#include <string>
#include <vector>

#include "support/test.hpp"

namespace ag = autograd;
namespace nn = autograd::nn;
using ag::Shape;
using ag::Tensor;
using Reals = std::vector<double>;
using Integers = std::vector<std::int64_t>;

#define TESTS_JOIN_NOW(a, b) a##b
#define TESTS_JOIN(a, b) TESTS_JOIN_NOW(a, b)

/// Two test cases with one body, which sees `device`: one for the CPU and one for the GPU.
#define DEVICE_TEST_CASE(name, tags)                                                      \
  static void TESTS_JOIN(on_device_, __LINE__)(ag::Device);                               \
  TEST_CASE(name " (cpu)", tags) { TESTS_JOIN(on_device_, __LINE__)(ag::Device::cpu()); } \
  TEST_CASE(name " (gpu)", tags "[gpu]") {                                                \
    NEEDS_GPU();                                                                          \
    TESTS_JOIN(on_device_, __LINE__)(ag::Device::cuda());                                 \
  }                                                                                       \
  static void TESTS_JOIN(on_device_, __LINE__)(ag::Device device)

/// Checks that `expression` throws an autograd error whose message holds `text`.
#define CHECK_REFUSED(expression, text) \
  CHECK_THAT(error_of([&] { static_cast<void>(expression); }), ContainsSubstring(text))

template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const ag::Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline Reals reals(const Tensor& tensor) { return tensor.tolist<double>(); }
inline Integers integers(const Tensor& tensor) { return tensor.tolist<std::int64_t>(); }

/// The largest difference, as a share of the largest expected magnitude, so zeros are 1 away from anything else. Where
/// the right values cancel to 0, `least_scale` is the size of their terms. Infinite if the shapes differ or a value is
/// NaN. It is worked out on the host, with none of the engine's arithmetic.
double error_between(const Tensor& actual, const Tensor& expected, double least_scale = 0);

/// A file or folder of tests/autograd.
std::filesystem::path test_data(const std::string& name);

/// What the scripts in pytorch/ stored.
const ag::StateDict& pytorch();

/// The entries of `pytorch()` under `prefix`, without it.
ag::StateDict pytorch_under(const std::string& prefix);

/// The network of pytorch/training.py's training run, with its first weights, in float64.
nn::Sequential recorded_network(ag::Device device);

/// A new folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};
