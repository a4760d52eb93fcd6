#include "kernels/transform_images.hpp"

#include "device/cpu.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::TransformImages& call) {
  kernels::dispatch_real(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count * call.image_elements() > parallel_grain)
    for (std::int64_t image = 0; image < call.count; ++image) {
      // A copy, which the compiler knows that the stores leave alone.
      const kernels::TransformImages args = call;
      const auto window = args.window(image);
      T* output = static_cast<T*>(args.output) + (image * args.image_elements());
      for (int y = 0; y < args.rule.height; ++y) {
        for (int x = 0; x < args.rule.width; ++x) {
          const std::uint8_t* const pixel = args.pixel(window, y, x);
          for (int c = 0; c < args.channels; ++c) *output++ = kernels::convert<T>(args.value(pixel, c));
        }
      }
    }
  });
}

}  // namespace autograd::detail::cpu
