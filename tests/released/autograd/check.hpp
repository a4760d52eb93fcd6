// Checks that throw, and a runner that prints TAP.
#pragma once

#include <fmt/format.h>

#include <autograd/autograd.hpp>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ag = autograd;
namespace nn = autograd::nn;
namespace optim = autograd::optim;
using ag::Shape;
using ag::Tensor;
using Where = std::source_location;

inline void check(bool holds, const std::string& what = "it does not hold", Where where = Where::current()) {
  if (!holds) throw std::logic_error(fmt::format("{}:{}: {}", where.file_name(), where.line(), what));
}

/// The elements in row-major order, each to 1e-4 of itself or of 1.
inline void check_values(const Tensor& actual, const std::vector<double>& expected, Where where = Where::current()) {
  const std::vector<double> values = actual.tolist<double>();
  check(values.size() == expected.size(), fmt::format("got {} elements", values.size()), where);
  for (std::size_t i = 0; i < values.size(); ++i) {
    check(std::abs(values[i] - expected[i]) <= 1e-4 * std::fmax(1, std::abs(expected[i])),
          fmt::format("element {} is {}, expected {}", i, values[i], expected[i]), where);
  }
}

inline void check_close(const Tensor& actual, const Tensor& expected, Where where = Where::current()) {
  check(actual.shape() == expected.shape(), fmt::format("got the shape {}", actual.shape()), where);
  check_values(actual, expected.tolist<double>(), where);
}

template <class Exception, class Body>
void check_throws(const Body& body, Where where = Where::current()) {
  try {
    static_cast<void>(body());
  } catch (const Exception&) {
    return;
  }
  check(false, "nothing was thrown", where);
}

/// Runs each case on the CPU, and on the GPU if there is one. Returns the exit status.
inline int run(const std::vector<std::pair<std::string, std::function<void(ag::Device)>>>& cases) {
  int number = 0;
  int status = 0;
  fmt::print("1..{}\n", 2 * cases.size());
  for (const ag::Device device : {ag::Device::cpu(), ag::Device::cuda()}) {
    const bool can_run = device.is_cpu() || ag::cuda::is_available();
    for (const auto& [name, body] : cases) {
      ++number;
      try {
        ag::manual_seed(0);
        if (can_run) body(device);
        fmt::print("ok {} {} ({}){}\n", number, name, device, can_run ? "" : " # SKIP no GPU");
      } catch (const std::exception& error) {
        fmt::print(stderr, "{} ({}): {}\n", name, device, error.what());
        fmt::print("not ok {} {} ({})\n", number, name, device);
        status = 1;
      }
      std::fflush(stdout);
    }
  }
  return status;
}
