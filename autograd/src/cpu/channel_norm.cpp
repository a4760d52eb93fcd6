#include "kernels/channel_norm.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/channel_moments.hpp"
#include "cpu/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::ChannelGrid;
constexpr int pack = ChannelGrid::pack;
constexpr std::int64_t part_rows = 128;

/// Calls `body(part, first row, end row)` for fixed stretches, so that no sum depends on the number of threads.
template <class Body>
void for_each_part(const ChannelGrid& grid, const Body& body) {
  const std::int64_t parts = kernels::ceil_div(grid.rows, part_rows);
#pragma omp parallel for schedule(static) if (grid.rows * grid.channels > parallel_grain)
  for (std::int64_t part = 0; part < parts; ++part) {
    body(part, part * part_rows, std::min(grid.rows, (part + 1) * part_rows));
  }
}

/// Calls `body(index of a pack's first element, its channel)` for each pack of some rows.
template <class Body>
void for_each_pack(const ChannelGrid& grid, std::int64_t first, std::int64_t end, const Body& body) {
  for (std::int64_t row = first; row < end; ++row) {
    for (std::int64_t c = 0; c < grid.channels; c += pack) body((row * grid.channels) + c, c);
  }
}

template <class Body>
void map_packs(const ChannelGrid& grid, const Body& body) {
  for_each_part(grid,
                [&](std::int64_t, std::int64_t first, std::int64_t end) { for_each_pack(grid, first, end, body); });
}

/// Two sums for each channel. `add(index, channel, first sums, second sums)` adds a pack to those of its channels.
template <class T, class Add>
std::vector<std::array<double, 2>> sum_packs(const ChannelGrid& grid, const Add& add) {
  std::vector<T> partials(kernels::ceil_div(grid.rows, part_rows) * 2 * grid.channels);
  for_each_part(grid, [&](std::int64_t part, std::int64_t first, std::int64_t end) {
    T* const sums = &partials[part * 2 * grid.channels];
    for_each_pack(grid, first, end,
                  [&](std::int64_t at, std::int64_t c) { add(at, c, sums + c, sums + grid.channels + c); });
  });
  std::vector<std::array<double, 2>> totals(grid.channels);
  for (std::size_t row = 0; row < partials.size() / totals.size(); ++row) {
    for (std::size_t c = 0; c < totals.size(); ++c) totals[c][row % 2] += partials[(row * totals.size()) + c];
  }
  return totals;
}

template <class T>
using Pack = std::array<T, pack>;

template <class T>
Pack<T> load(const void* array, std::int64_t at) {
  Pack<T> values;
  std::copy_n(static_cast<const T*>(array) + at, pack, values.begin());
  return values;
}

template <class T>
void store(void* array, std::int64_t at, const Pack<T>& values) {
  std::copy_n(values.begin(), pack, static_cast<T*>(array) + at);
}

// A table of bits vectorises with SSE2, and a shift by the lane does not.
constexpr std::array<int, pack> lane_bits{1, 2, 4, 8, 16, 32, 64, 128};

template <class T>
Pack<T> transformed(Pack<T> values, const void* affine, const ChannelGrid& grid, std::int64_t c) {
  const Pack<T> scale = load<T>(affine, c);
  const Pack<T> shift = load<T>(affine, grid.channels + c);
#pragma omp simd
  for (int i = 0; i < pack; ++i) values[i] = (values[i] * scale[i]) + shift[i];
  return values;
}

template <class T>
Pack<T> plus(Pack<T> values, const Pack<T>& others) {
#pragma omp simd
  for (int i = 0; i < pack; ++i) values[i] += others[i];
  return values;
}

template <class T>
Pack<T> rectified(Pack<T> values) {
#pragma omp simd
  for (int i = 0; i < pack; ++i) values[i] = values[i] <= 0 ? 0 : values[i];
  return values;
}

/// Where ReLU's gradient passes. A branch on each sign would be mispredicted half the time.
template <class T>
std::uint8_t mask_of(const Pack<T>& values) {
  int bits = 0;
  for (int i = 0; i < pack; ++i) bits |= static_cast<int>(!(values[i] <= 0)) << i;
  return static_cast<std::uint8_t>(bits);
}

template <class T>
Pack<T> gated(Pack<T> dy, const kernels::ChannelGate& gate, const void* x, const ChannelGrid& grid, std::int64_t at,
              std::int64_t c) {
  if (gate.affine != nullptr) {
    const Pack<T> y = transformed(load<T>(x, at), gate.affine, grid, c);
#pragma omp simd
    for (int i = 0; i < pack; ++i) dy[i] = y[i] <= 0 ? 0 : dy[i];
  } else if (gate.mask != nullptr) {
    const int bits = gate.mask[at / pack];
#pragma omp simd
    for (int i = 0; i < pack; ++i) dy[i] = (bits & lane_bits[i]) != 0 ? dy[i] : 0;
  }
  return dy;
}

template <class T>
void sum_gradients(const kernels::ChannelGradientSums& call, const kernels::ChannelGradientSums::Norm& norm) {
  const auto totals = sum_packs<T>(call.grid, [&](std::int64_t at, std::int64_t c, T* sum, T* dot) {
    Pack<T> dy = load<T>(call.dy, at);
    if (call.addend != nullptr) dy = plus(dy, load<T>(call.addend, at));
    const Pack<T> g = gated(dy, call.gate, norm.x, call.grid, at, c);
    const Pack<T> x = load<T>(norm.x, at);
    const Pack<T> mean = load<T>(norm.mean, c);
#pragma omp simd
    for (int i = 0; i < pack; ++i) {
      sum[i] += g[i];
      dot[i] += g[i] * (x[i] - mean[i]);
    }
    if (call.g != nullptr) store(call.g, at, g);
  });
  for (std::int64_t c = 0; c < call.grid.channels; ++c) call.finish<T>(norm, c, totals[c][0], totals[c][1]);
}

template <class T>
void input_gradient(const kernels::ChannelGradient& call, const kernels::ChannelGradient::Norm& norm) {
  const T* const of_g = static_cast<const T*>(norm.coefficients);
  map_packs(call.grid, [&](std::int64_t at, std::int64_t c) {
    const Pack<T> x = load<T>(norm.x, at);
    const Pack<T> g = gated(load<T>(call.dy, at), call.gate, norm.x, call.grid, at, c);
    Pack<T> dx = transformed(x, of_g + call.grid.channels, call.grid, c);
#pragma omp simd
    for (int i = 0; i < pack; ++i) dx[i] += g[i] * of_g[c + i];
    store(norm.dx, at, dx);
    if (call.y == nullptr) return;
    store(call.y, at, rectified(transformed(x, call.gate.affine, call.grid, c)));
  });
}

}  // namespace

template <>
void run(const kernels::ChannelStatistics& call) {
  kernels::dispatch_float(call.grid.type, [&]<class T>(T) {
    const auto moments = channel_moments(static_cast<const T*>(call.x), call.grid.rows, call.grid.channels);
    for (std::int64_t c = 0; c < call.grid.channels; ++c) call.finish<T>(c, moments[c].mean, 0, moments[c].squares);
  });
}

template <>
void run(const kernels::ChannelAffine& call) {
  kernels::dispatch_float(call.grid.type, [&]<class T>(T) {
    map_packs(call.grid, [&](std::int64_t at, std::int64_t c) {
      Pack<T> y = transformed(load<T>(call.x, at), call.affine, call.grid, c);
      if (call.residual != nullptr) {
        const Pack<T> z = load<T>(call.residual, at);
        y = plus(y, call.residual_affine != nullptr ? transformed(z, call.residual_affine, call.grid, c) : z);
      }
      if (call.mask != nullptr) call.mask[at / pack] = call.relu ? mask_of(y) : 0xff;
      store(call.y, at, call.relu ? rectified(y) : y);
    });
  });
}

template <>
void run(const kernels::ChannelGradientSums& call) {
  kernels::dispatch_float(call.grid.type, [&]<class T>(T) {
    sum_gradients<T>(call, call.norm);
    if (call.twin.x != nullptr) sum_gradients<T>(call, call.twin);
  });
}

template <>
void run(const kernels::ChannelGradient& call) {
  kernels::dispatch_float(call.grid.type, [&]<class T>(T) {
    input_gradient<T>(call, call.norm);
    if (call.twin.x != nullptr) input_gradient<T>(call, call.twin);
  });
}

}  // namespace autograd::detail::cpu
