#include <cstring>

#include <span>

#include "core/faults.hpp"
#include "cpu/cpu.hpp"
#include "kernels/index.hpp"

namespace autograd::detail::cpu {
namespace {

void check_indices(const kernels::Selection& selection) {
  for (const std::int64_t index : std::span(selection.indices, selection.count)) {
    if (!selection.holds(index)) raise({kernels::IndexFault::index, index, selection.length});
  }
}

}  // namespace

template <>
void run(const kernels::IndexSelect& call) {
  const kernels::Selection& selection = call.selection;
  check_indices(selection);
  const std::int64_t bytes = selection.inner * kernels::size_of(selection.type);
  const std::int64_t slices = bytes == 0 ? 0 : selection.outer * selection.count;
#pragma omp parallel for schedule(static) if (slices * selection.inner > parallel_grain)
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    const std::int64_t source =
        (slice / selection.count * selection.length) + selection.indices[slice % selection.count];
    std::memcpy(static_cast<char*>(call.slices) + (slice * bytes),
                static_cast<const char*>(call.table) + (source * bytes), bytes);
  }
}

template <>
void run(const kernels::IndexAdd& call) {
  const kernels::Selection& selection = call.selection;
  check_indices(selection);
  kernels::dispatch_real(selection.type, [&]<class T>(T) {
    using kernels::convert;
    using W = kernels::Wide<T>;
    for (std::int64_t slice = 0; slice < selection.outer * selection.count; ++slice) {
      const std::int64_t place =
          (slice / selection.count * selection.length) + selection.indices[slice % selection.count];
      const T* const source = static_cast<const T*>(call.slices) + (slice * selection.inner);
      T* const sum = static_cast<T*>(call.table) + (place * selection.inner);
      for (std::int64_t i = 0; i < selection.inner; ++i)
        sum[i] = convert<T>(convert<W>(sum[i]) + convert<W>(source[i]));
    }
  });
}

}  // namespace autograd::detail::cpu
