#include "kernels/embedding.hpp"
#include "device/cpu.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::EmbeddingBackward& call) {
  kernels::dispatch_float(call.type, [&]<class T>(T) {
    for (std::int64_t i = 0; i < call.count; ++i) {
      if (!call.counts(call.indices[i])) continue;
      const T* const slice = static_cast<const T*>(call.slices) + (i * call.size);
      T* const row = static_cast<T*>(call.table) + (call.indices[i] * call.size);
      for (std::int64_t column = 0; column < call.size; ++column) row[column] += slice[column];
    }
  });
}

}  // namespace autograd::detail::cpu
