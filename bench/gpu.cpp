#include "gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include <cudnnxx/detail/layout.hpp>

namespace bench {

namespace {

constexpr int samples = 21;

void copy(void* to, const void* from, std::size_t bytes, const cx::Stream& stream) {
  cx::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream.native()), "copying");
}

std::vector<double> read(const Array& array, std::size_t offset, std::size_t count, const cx::Stream& stream) {
  return visit_type(array.type, [&]<class T>(T) {
    std::vector<T> values(count);
    copy(values.data(), array.bytes.data() + offset * sizeof(T), count * sizeof(T), stream);
    stream.synchronize();
    std::vector<double> wide(count);
    std::ranges::transform(values, wide.begin(), [](T value) { return static_cast<cx::Scalar<T>>(value); });
    return wide;
  });
}

cudaEvent_t make_event() {
  cudaEvent_t event = nullptr;
  cx::check(cudaEventCreate(&event), "creating an event");
  return event;
}

}  // namespace

Gpu::Gpu() : start_{make_event()}, stop_{make_event()} {}

Array Gpu::random(cudnnDataType_t type, std::size_t count, const RandomOptions& options) const {
  Array array = poisoned(type, count);
  // The values repeat after a prime number of them, which no dimension divides.
  const std::size_t period = std::min<std::size_t>(count, 262139);
  std::mt19937 engine{options.seed};
  std::uniform_real_distribution distribution{options.low, options.high};
  const auto next = [&] {
    return visit_type(options.rounded_to,
                      [&]<class R>(R) { return static_cast<float>(static_cast<R>(distribution(engine))); });
  };
  visit_type(type, [&]<class T>(T) {
    std::vector<T> values(period);
    std::ranges::generate(values, [&] { return static_cast<T>(next()); });
    T* const data = array.as<T>().data();
    copy(data, values.data(), period * sizeof(T), stream);
    for (std::size_t done = period; done < count; done *= 2)
      copy(data + done, data, std::min(done, count - done) * sizeof(T), stream);
  });
  return array;
}

Array Gpu::poisoned(cudnnDataType_t type, std::size_t count) const {
  Array array{type, count, {count * cx::detail::size_of(type), stream}};
  cx::check(cudaMemsetAsync(array.data(), 0xff, array.bytes.size(), stream.native()), "poisoning an array");
  return array;
}

double Gpu::difference(const Array& a, const Array& b) const {
  constexpr std::size_t stretches = 33;
  const std::size_t length = std::min<std::size_t>(a.count, 8192);
  double error = 0;
  double norm = 0;
  for (std::size_t stretch = 0; stretch < stretches; ++stretch) {
    const std::size_t offset = (a.count - length) * stretch / (stretches - 1);
    const std::vector<double> x = read(a, offset, length, stream), y = read(b, offset, length, stream);
    for (std::size_t i = 0; i < length; ++i) {
      error += (x[i] - y[i]) * (x[i] - y[i]);
      norm += y[i] * y[i];
    }
  }
  return std::sqrt(error / norm);
}

double Gpu::require_close(const std::string& name, const Array& a, const Array& b, double tolerance) const {
  const double error = difference(a, b);
  if (error <= tolerance) return error;
  throw std::runtime_error{
      fmt::format("{}: the result is {:.2g} away from the baseline's, over {}", name, error, tolerance)};
}

double Gpu::sample(const Work& work, int runs) const {
  work();  // keeps the GPU busy while the first timed run is enqueued
  cx::check(cudaEventRecord(start_.get(), stream.native()), "recording an event");
  for (int run = 0; run < runs; ++run) work();
  cx::check(cudaEventRecord(stop_.get(), stream.native()), "recording an event");
  cx::check(cudaEventSynchronize(stop_.get()), "running a benchmark");
  float ms = 0;
  cx::check(cudaEventElapsedTime(&ms, start_.get(), stop_.get()), "reading an event");
  return static_cast<double>(ms) / runs;
}

int Gpu::runs_for(const Work& work) const {
  constexpr double sample_ms = 1;
  return std::clamp(static_cast<int>(sample_ms / sample(work, 2)), 1, 100);
}

Timing Gpu::time(const Work& work) const {
  std::vector<double> times(samples / 3);
  std::ranges::generate(times, [&, runs = runs_for(work)] { return sample(work, runs); });
  return Timing::of(times);
}

std::pair<Timing, Timing> Gpu::time(const Work& ours, const Work& baseline) const {
  const int our_runs = runs_for(ours), baseline_runs = runs_for(baseline);
  std::vector<double> a, b;
  for (int i = 0; i < samples; ++i) {
    a.push_back(sample(ours, our_runs));
    b.push_back(sample(baseline, baseline_runs));
  }
  return {Timing::of(a), Timing::of(b)};
}

double Gpu::copy_rate() const {
  constexpr std::size_t count = 1 << 28;
  Array from = random(CUDNN_DATA_FLOAT, count), to = poisoned(CUDNN_DATA_FLOAT, count);
  return 2.0 * static_cast<double>(to.bytes.size()) /
         time([&] { copy(to.data(), from.data(), to.bytes.size(), stream); }).ms;
}

std::pair<Timing, Timing> time_on_host(const Work& ours, const Work& baseline, const Work& settle) {
  // Few enough calls that the GPU's queue never fills and makes the host wait.
  constexpr int calls = 100;
  const auto sample = [&](const Work& work) {
    settle();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) work();
    return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count() / calls;
  };
  std::vector<double> a, b;
  for (int i = 0; i < 10 * samples; ++i) {
    a.push_back(sample(ours));
    b.push_back(sample(baseline));
  }
  return {Timing::of(a), Timing::of(b)};
}

}  // namespace bench
