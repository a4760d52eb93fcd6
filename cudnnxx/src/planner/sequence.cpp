#include "planner/sequence.hpp"

#include <algorithm>
#include <array>

#include "planner/checks.hpp"

namespace cudnnxx::detail {

namespace {

/// One call of CUDA's on the handle's stream.
SharedExecutable enqueuing(std::function<cudaError_t(Pointers, cudaStream_t)> call) {
  struct Step final : Executable {
    explicit Step(decltype(call) given) : enqueue{std::move(given)} {}
    void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
      check(enqueue(operands, HandleView{handle}.stream().native()), "filling temporary memory");
    }
    decltype(call) enqueue;
  };
  return std::make_shared<Step>(std::move(call));
}

}  // namespace

SharedExecutable zero(std::size_t bytes) {
  return enqueuing([=](Pointers at, cudaStream_t stream) { return cudaMemsetAsync(at[0], 0, bytes, stream); });
}

SharedExecutable copy_bytes(std::size_t bytes) {
  return enqueuing([=](Pointers at, cudaStream_t stream) {
    return cudaMemcpyAsync(at[1], at[0], bytes, cudaMemcpyDefault, stream);
  });
}

std::vector<Ref> Ref::to_slots(std::size_t count) {
  std::vector<Ref> refs(count);
  for (std::size_t slot = 0; slot < count; ++slot) refs[slot].slot = slot;
  return refs;
}

Ref Sequence::temporary(std::size_t bytes) {
  const Ref ref{.temporary = temporary_bytes_};
  temporary_bytes_ += footprint(bytes);
  return ref;
}

Ref Sequence::slot_or_temporary(std::size_t slot, std::size_t bytes) {
  return {.slot = slot, .temporary = temporary(bytes).temporary};
}

void Sequence::add(SharedExecutable executable, std::vector<Ref> operands, std::optional<std::size_t> unless_present) {
  step_bytes_ = std::max(step_bytes_, executable->workspace_size());
  steps_.push_back({std::move(executable), std::move(operands), unless_present});
}

void Sequence::run(cudnnHandle_t handle, Pointers operands, void* workspace) const {
  auto* const bytes = static_cast<std::byte*>(workspace);
  const auto resolve = [&](const Ref& ref) -> void* {
    if (ref.slot && operands[*ref.slot] != nullptr)
      return static_cast<std::byte*>(operands[*ref.slot]) + ref.slot_offset;
    return ref.temporary ? bytes + *ref.temporary : nullptr;
  };
  std::array<void*, max_slots> pointers;
  for (const Step& step : steps_) {
    if (step.unless_present && operands[*step.unless_present] != nullptr) continue;
    std::ranges::transform(step.operands, pointers.begin(), resolve);
    step.executable->run(handle, std::span{pointers}.first(step.operands.size()), bytes + temporary_bytes_);
  }
}

Candidate wrapped(Candidate candidate, std::function<SharedExecutable(SharedExecutable)> wrap) {
  candidate.build = [build = std::move(candidate.build), wrap = std::move(wrap)] { return wrap(build()); };
  return candidate;
}

}  // namespace cudnnxx::detail
