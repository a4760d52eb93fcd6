#include "classic/elementwise.hpp"

#include <algorithm>
#include <utility>

#include "base/layouts.hpp"
#include "classic/arguments.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace {

class Transform final : public Executable {
 public:
  Transform(const Layout& from, const Layout& to, Blending blend) : from_{from}, to_{to}, factors_{to.type(), blend} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    check(cudnnTransformTensor(handle, factors_.alpha(), from_, operands[0], factors_.beta(), to_, operands[1]),
          "copying a tensor to another layout");
  }

 private:
  ClassicTensor from_;
  ClassicTensor to_;
  Factors factors_;
};

class Relu final : public Executable {
 public:
  Relu(const Layout& layout, bool backward) : tensor_{layout}, factors_{layout.type()}, backward_{backward} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    void* const y = operands[0];
    // ReLU's input has the sign of its output, so y stands in for it.
    check(backward_ ? cudnnActivationBackward(handle, activation_.get(), factors_.alpha(), tensor_, y, tensor_,
                                              operands[1], tensor_, y, factors_.beta(), tensor_, operands[2])
                    : cudnnActivationForward(handle, activation_.get(), factors_.alpha(), tensor_, y, factors_.beta(),
                                             tensor_, y),
          "running ReLU");
  }

 private:
  ClassicTensor tensor_;
  Factors factors_;
  bool backward_;
  ClassicActivation activation_ = make_classic_relu();
};

/// The dimensions above 1, from the innermost out.
std::vector<int> axis_order(const Layout& layout) {
  std::vector<int> axes;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.dim(axis) > 1) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, {}, [&](int axis) { return layout.strides()[axis]; });
  return axes;
}

/// Aligned memory with no gaps, in the layout's own order.
Layout aligned_like(const Layout& layout) {
  if (layout.order() != Order::strided) return packed(layout.type(), layout.order(), dims_of(layout));
  std::vector<std::int64_t> strides(layout.rank(), 1);
  for (std::int64_t stride = 1; const int axis : axis_order(layout)) {
    strides[axis] = std::exchange(stride, stride * layout.dim(axis));
  }
  return {layout.type(), layout.dims(), strides, Alignment{}};
}

/// Blends into an aligned copy of `to`. A copy of `from` in the type of `to` would round and clamp before the blend.
SharedExecutable blend_into_copy(const Layout& from, const Layout& to, Blending blend) {
  const Layout copy{to.type(), to.dims(), to.strides(), Alignment{}};
  auto sequence = std::make_shared<Sequence>();
  const Ref temporary = sequence->temporary(copy.size_bytes());
  sequence->add(transform(to, copy), {{.slot = 1}, temporary});
  sequence->add(transform(from, copy, blend), {{.slot = 0}, temporary});
  sequence->add(transform(copy, to), {temporary, {.slot = 1}});
  return sequence;
}

}  // namespace

SharedExecutable transform(const Layout& from, const Layout& to, Blending blend) {
  if (from.type() != to.type() && to.alignment() != Alignment{} && blend != Blending{}) {
    return blend_into_copy(from, to, blend);
  }
  const bool from_aligned = from.alignment() == Alignment{};
  if ((from_aligned && to.alignment() == Alignment{}) || axis_order(from) == axis_order(to)) {
    return std::make_shared<Transform>(from, to, blend);
  }
  // cuDNN's transposing kernels fault on pointers that are not fully aligned, so those go through a copy.
  const Layout copy = aligned_like(from_aligned ? to : from);
  auto sequence = std::make_shared<Sequence>();
  const Ref temporary = sequence->temporary(copy.size_bytes());
  sequence->add(transform(from, copy), {{.slot = 0}, temporary});
  sequence->add(transform(copy, to, blend), {temporary, {.slot = 1}});
  return sequence;
}

SharedExecutable relu(const Layout& layout) { return std::make_shared<Relu>(layout, false); }

SharedExecutable relu_backward(const Layout& layout) { return std::make_shared<Relu>(layout, true); }

Candidate staged(Candidate candidate, std::size_t slots, std::vector<Staging> stagings) {
  if (stagings.empty()) return candidate;
  return wrapped(std::move(candidate), [slots, stagings = std::move(stagings)](SharedExecutable engine) {
    auto sequence = std::make_shared<Sequence>();
    std::vector<Ref> operands = Ref::to_slots(slots);
    for (const auto& [slot, given, taken, use, blend] : stagings) {
      operands[slot] = sequence->temporary(taken.size_bytes());
      if (use == Use::read) sequence->add(transform(given, taken), {{.slot = slot}, operands[slot]});
    }
    sequence->add(std::move(engine), operands);
    for (const auto& [slot, given, taken, use, blend] : stagings) {
      if (use == Use::write) sequence->add(transform(taken, given, blend), {operands[slot], {.slot = slot}});
    }
    return sequence;
  });
}

}  // namespace cudnnxx::detail
