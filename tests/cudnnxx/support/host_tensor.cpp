#include "host_tensor.hpp"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>

#include <cudnnxx/fp8.hpp>

namespace testing {

namespace {

template <class Visitor>
auto visit(cudnnDataType_t type, Visitor visitor) {
  switch (type) {
    case CUDNN_DATA_HALF: return visitor(cx::half{});
    case CUDNN_DATA_BFLOAT16: return visitor(cx::bfloat16{});
    case CUDNN_DATA_FP8_E4M3: return visitor(cx::float8_e4m3{});
    case CUDNN_DATA_FP8_E5M2: return visitor(cx::float8_e5m2{});
    case CUDNN_DATA_FLOAT: return visitor(float{});
    case CUDNN_DATA_DOUBLE: return visitor(double{});
    case CUDNN_DATA_INT8: return visitor(std::int8_t{});
    case CUDNN_DATA_BOOLEAN:
    case CUDNN_DATA_UINT8: return visitor(std::uint8_t{});
    case CUDNN_DATA_INT32: return visitor(std::int32_t{});
    case CUDNN_DATA_INT64: return visitor(std::int64_t{});
    default: throw std::logic_error{"the tests do not know this element type"};
  }
}

template <class T>
double widen(T value) {
  if constexpr (cx::HalfPrecision<T> || cx::Float8<T>) {
    return static_cast<float>(value);
  } else {
    return static_cast<double>(value);
  }
}

std::size_t offset_of(std::size_t index, const cx::detail::Layout& layout) {
  std::size_t offset = 0;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    offset += index % layout.dim(axis) * layout.strides()[axis];
    index /= layout.dim(axis);
  }
  return offset;
}

}  // namespace

HostTensor::HostTensor(Shape shape, double value)
    : dims{std::move(shape)},
      values(std::reduce(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies{}), value) {}

HostTensor random(const Shape& dims, cudnnDataType_t type, double low, double high) {
  thread_local std::mt19937_64 engine;
  std::uniform_real_distribution distribution{low, high};
  HostTensor tensor{dims};
  visit(type, [&]<class T>(T) {
    for (double& value : tensor.values) value = widen(static_cast<T>(distribution(engine)));
  });
  return tensor;
}

HostTensor blended(HostTensor result, const HostTensor& prior, double alpha, double beta) {
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = alpha * result[i] + (beta == 0 ? 0 : beta * prior[i]);
  return result;
}

double relative_error(const HostTensor& actual, const HostTensor& expected) {
  if (actual.size() != expected.size()) return std::numeric_limits<double>::quiet_NaN();
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return std::sqrt(norm > 0 ? error / norm : error);
}

double tolerance(cudnnDataType_t type) {
  switch (type) {
    case CUDNN_DATA_HALF: return 0x1p-10;
    case CUDNN_DATA_BFLOAT16: return 0x1p-7;
    case CUDNN_DATA_FLOAT: return 5e-6;
    case CUDNN_DATA_DOUBLE: return 1e-13;
    default: return 0;
  }
}

std::vector<std::byte> to_memory(const HostTensor& tensor, const cx::detail::Layout& layout) {
  if (tensor.size() != layout.count()) throw std::logic_error{"the tensor does not match " + layout.to_string()};
  std::vector<std::byte> memory(layout.size_bytes(), std::byte{0xff});
  visit(layout.type(), [&]<class T>(T) {
    for (std::size_t i = 0; i < tensor.size(); ++i) {
      const auto value = static_cast<T>(tensor[i]);
      std::memcpy(&memory[offset_of(i, layout) * sizeof(T)], &value, sizeof(T));
    }
  });
  return memory;
}

HostTensor from_memory(const std::byte* memory, const cx::detail::Layout& layout) {
  HostTensor tensor{{layout.dims().begin(), layout.dims().end()}};
  visit(layout.type(), [&]<class T>(T) {
    for (std::size_t i = 0; i < tensor.size(); ++i)
      tensor[i] = widen(reinterpret_cast<const T*>(memory)[offset_of(i, layout)]);
  });
  return tensor;
}

const Gpu& gpu() {
  // Static objects would outlive the libraries that cuDNN loads on demand, and compute-sanitizer counts leaks as each
  // of those shuts down.
  thread_local const Gpu instance;
  // An empty memory pool is given back at every synchronisation, and mapping it again takes milliseconds.
  thread_local const cx::Workspace keeps_the_pool{1, instance.stream};
  return instance;
}

}  // namespace testing
