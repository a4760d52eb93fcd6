// Kernels that are one loop over a rule which kernels/ defines for both devices.
#include "cpu/cpu.hpp"
#include "kernels/random.hpp"
#include "kernels/sgd.hpp"

namespace autograd::detail::cpu {

using kernels::convert;

template <>
void run(const kernels::Random& call) {
  kernels::dispatch(call.type, [&]<class T>(T) {
#pragma omp parallel for schedule(static) if (call.count > parallel_grain)
    for (std::int64_t i = 0; i < call.count; ++i) static_cast<T*>(call.output)[i] = call.draw<T>(i);
  });
}

template <>
void run(const kernels::Sgd& call) {
  kernels::dispatch_real(call.type, [&]<class T>(T) {
    using W = kernels::Wide<T>;
    const kernels::SgdRule rule = call.rule;
    const auto lr = static_cast<W>(*call.lr);
    const auto momentum = static_cast<W>(*call.momentum);
    for (const kernels::Sgd::Slot& slot : call.slots) {
      T* const weights = static_cast<T*>(slot.weight);
      T* const velocities = static_cast<T*>(slot.velocity);
#pragma omp parallel for schedule(static) if (slot.count > parallel_grain)
      for (std::int64_t i = 0; i < slot.count; ++i) {
        W weight = convert<W>(weights[i]);
        W velocity = rule.has_momentum ? convert<W>(velocities[i]) : 0;
        rule.update(weight, convert<W>(static_cast<const T*>(slot.gradient)[i]), velocity, lr, momentum);
        weights[i] = convert<T>(weight);
        if (rule.has_momentum) velocities[i] = convert<T>(velocity);
      }
    }
  });
}

}  // namespace autograd::detail::cpu
