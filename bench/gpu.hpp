#pragma once

// Data, checks and clocks for benchmarks.

#include <functional>
#include <utility>

#include <cudnnxx/buffer.hpp>
#include <cudnnxx/element.hpp>
#include <cudnnxx/handle.hpp>

#include "report.hpp"

namespace bench {

namespace cx = cudnnxx;

/// Enqueues one run on the benchmark's stream.
using Work = std::function<void()>;

/// Device memory whose element type is known only at run time.
struct Array {
  cudnnDataType_t type;
  std::size_t count;
  cx::Workspace bytes;

  [[nodiscard]] void* data() noexcept { return bytes.data(); }
  template <class T>
  [[nodiscard]] cx::DeviceSpan<T> as() noexcept {
    return cx::DeviceSpan<T>{static_cast<T*>(data()), count};
  }
};

/// Calls `visitor` with a value of the floating type.
template <class Visitor>
auto visit_type(cudnnDataType_t type, Visitor visitor) {
  if (type == CUDNN_DATA_HALF) return visitor(cx::half{});
  if (type == CUDNN_DATA_BFLOAT16) return visitor(cx::bfloat16{});
  return type == CUDNN_DATA_DOUBLE ? visitor(double{}) : visitor(float{});
}

/// Uniform values. The same options give the same values in every type that can hold them.
struct RandomOptions {
  unsigned seed = 0;
  float low = -1;
  float high = 1;
  cudnnDataType_t rounded_to = CUDNN_DATA_FLOAT;
};

class Gpu {
 public:
  /// Work is timed as a CUDA graph, which leaves out the host's time to launch it, unless `eager`.
  explicit Gpu(bool eager);

  [[nodiscard]] Array random(cudnnDataType_t type, std::size_t count, const RandomOptions& options = {}) const;
  /// Full of NaN, so that an element that is never written fails the check.
  [[nodiscard]] Array poisoned(cudnnDataType_t type, std::size_t count) const;

  /// |a - b| / |b| over evenly spaced stretches of the arrays, the first and the last among them.
  [[nodiscard]] double difference(const Array& a, const Array& b) const;
  /// The same, but throws unless it is at most `tolerance`: a wrong result is not worth timing.
  double require_close(const std::string& name, const Array& a, const Array& b, double tolerance) const;

  /// The GPU's time for one run, between device events, after a warm-up.
  [[nodiscard]] Timing time(const Work& work) const;
  /// The same for two, whose samples alternate so that a drifting clock treats both alike.
  [[nodiscard]] std::pair<Timing, Timing> time(const Work& ours, const Work& baseline) const;

  /// Bytes read plus bytes written in a millisecond of a large device-to-device copy, plain or in a CUDA
  /// graph, whichever is faster.
  [[nodiscard]] double copy_rate() const;

  cx::Stream stream;
  cx::Handle handle{stream};

 private:
  using Event = cx::detail::Owner<cudaEvent_t, cudaEventDestroy>;

  [[nodiscard]] double elapsed(const Work& work) const;
  [[nodiscard]] Work captured(const Work& work) const;
  /// Each call times about a millisecond of runs, and gives the time of one.
  [[nodiscard]] std::function<double()> sampler(const Work& work) const;

  bool eager_;
  Event start_;
  Event stop_;
};

/// The host's time for one call of each, in alternating batches. `settle` is called between batches, untimed.
[[nodiscard]] std::pair<Timing, Timing> time_on_host(const Work& ours, const Work& baseline, const Work& settle);

}  // namespace bench
