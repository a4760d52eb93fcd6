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

Gpu::Gpu(bool eager) : eager_{eager}, start_{make_event()}, stop_{make_event()} {
  // Or the pool would give freed memory back at every synchronisation, and take long to map it again.
  cudaMemPool_t pool = nullptr;
  std::uint64_t keep = std::uint64_t{16} << 30;
  cx::check(cudaDeviceGetDefaultMemPool(&pool, stream.device().index()), "finding the memory pool");
  cx::check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "configuring the memory pool");
}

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

double Gpu::elapsed(const Work& work) const {
  work();  // keeps the GPU busy while the timed work is enqueued
  cx::check(cudaEventRecord(start_.get(), stream.native()), "recording an event");
  work();
  cx::check(cudaEventRecord(stop_.get(), stream.native()), "recording an event");
  cx::check(cudaEventSynchronize(stop_.get()), "running a benchmark");
  float ms = 0;
  cx::check(cudaEventElapsedTime(&ms, start_.get(), stop_.get()), "reading an event");
  return ms;
}

Work Gpu::captured(const Work& work) const {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cx::check(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeThreadLocal), "beginning a capture");
  work();
  cx::check(cudaStreamEndCapture(stream.native(), &graph), "ending a capture");
  const cx::detail::Owner<cudaGraph_t, cudaGraphDestroy> owner{graph};
  cx::check(cudaGraphInstantiate(&executable, graph), "instantiating a graph");
  return [this, shared = std::shared_ptr<CUgraphExec_st>{executable, cudaGraphExecDestroy}] {
    cx::check(cudaGraphLaunch(shared.get(), stream.native()), "launching a graph");
  };
}

std::function<double()> Gpu::sampler(const Work& work) const {
  constexpr double sample_ms = 1;
  const int runs = std::clamp(static_cast<int>(sample_ms / elapsed(work)), 1, 100);
  const Work batch = [work, runs] {
    for (int run = 0; run < runs; ++run) work();
  };
  return [this, runs, launch = eager_ ? batch : captured(batch)] { return elapsed(launch) / runs; };
}

Timing Gpu::time(const Work& work) const {
  std::vector<double> times(samples / 3);
  std::ranges::generate(times, sampler(work));
  return Timing::of(times);
}

std::pair<Timing, Timing> Gpu::time(const Work& ours, const Work& baseline) const {
  const auto sample_ours = sampler(ours), sample_baseline = sampler(baseline);
  std::vector<double> a, b;
  for (int i = 0; i < samples; ++i) {
    a.push_back(sample_ours());
    b.push_back(sample_baseline());
  }
  return {Timing::of(a), Timing::of(b)};
}

double Gpu::copy_rate() const {
  constexpr std::size_t count = 1 << 28;
  Array from = random(CUDNN_DATA_FLOAT, count), to = poisoned(CUDNN_DATA_FLOAT, count);
  const Work work = [&] { copy(to.data(), from.data(), to.bytes.size(), stream); };
  // A copy inside a CUDA graph can take a slower route than a plain one.
  std::vector<double> plain(samples / 3);
  std::ranges::generate(plain, [&] { return elapsed(work); });
  return 2.0 * static_cast<double>(to.bytes.size()) / std::min(time(work).ms, Timing::of(plain).ms);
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
