#include "kernels/index.hpp"

#include <cstring>
#include <numeric>
#include <span>

#include "device/cpu.hpp"
#include "device/faults.hpp"

namespace autograd::detail::cpu {
namespace {

using kernels::Selection;

void check_indices(const Selection& selection) {
  const std::int64_t count = selection.count * (selection.per_element ? selection.outer * selection.inner : 1);
  for (const std::int64_t index : std::span(selection.indices, count)) {
    if (!selection.holds(index)) raise({selection.source, index, selection.length});
  }
}

/// Calls `body(outer, k)` for each slice.
template <class Body>
void for_each_slice(const Selection& selection, const Body& body) {
  const std::int64_t slices = selection.inner == 0 ? 0 : selection.outer * selection.count;
#pragma omp parallel for schedule(static) if (slices * selection.inner > parallel_grain)
  for (std::int64_t slice = 0; slice < slices; ++slice) body(slice / selection.count, slice % selection.count);
}

}  // namespace

template <>
void run(const kernels::IndexSelect& call) {
  const Selection& selection = call.selection;
  check_indices(selection);
  const std::int64_t size = kernels::size_of(selection.type);
  const std::int64_t together = selection.per_element ? 1 : selection.inner;
  for_each_slice(selection, [&](std::int64_t outer, std::int64_t k) {
    for (std::int64_t inner = 0; inner < selection.inner; inner += together) {
      const std::int64_t to = (((outer * selection.count) + k) * selection.inner) + inner;
      const std::int64_t index = selection.indices[selection.per_element ? to : k];
      const std::int64_t from = (((outer * selection.length) + index) * selection.inner) + inner;
      std::memcpy(static_cast<char*>(call.slices) + (to * size), static_cast<const char*>(call.table) + (from * size),
                  together * size);
    }
  });
}

template <>
void run(const kernels::Scatter& call) {
  check_indices(call.selection);
  kernels::dispatch(call.selection.type, [&]<class T>(T) {
    for_each_slice(call.selection, [&](std::int64_t outer, std::int64_t rank) {
      for (std::int64_t inner = 0; inner < call.selection.inner; ++inner) call.apply<T>(outer, rank, inner);
    });
  });
}

template <>
void run(const kernels::Iota& call) {
  std::iota(call.output, call.output + call.count, std::int64_t{0});
}

}  // namespace autograd::detail::cpu
