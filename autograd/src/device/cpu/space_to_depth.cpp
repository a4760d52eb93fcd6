// Only tests widen convolutions on the CPU, so this is the plain definition.
#include "kernels/space_to_depth.hpp"

#include "device/cpu.hpp"

namespace autograd::detail::cpu {
namespace {

template <class T, class From>
void space_to_depth(const kernels::SpaceToDepth& call) {
  const auto& [images, channels, rows, columns] = call.y_sizes;
  T* y = static_cast<T*>(call.y);
  for (std::int64_t image = 0; image < images; ++image) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        for (int channel = 0; channel < channels; ++channel)
          *y++ = kernels::convert<T>(call.read<From>(call.source(image, column, channel), row));
      }
    }
  }
}

}  // namespace

template <>
void run(const kernels::SpaceToDepth& call) {
  kernels::dispatch_real(call.y_type, [&]<class T>(T) {
    kernels::dispatch_real(call.x_type, [&]<class From>(From) { space_to_depth<T, From>(call); });
  });
}

}  // namespace autograd::detail::cpu
