#include "planner/sequence.hpp"

#include <algorithm>
#include <array>

#include "planner/checks.hpp"

namespace cudnnxx::detail {

namespace {

class Fill final : public Executable {
 public:
  Fill(std::size_t bytes, bool copies) : bytes_{bytes}, copies_{copies} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    cudaStream_t stream = HandleView{handle}.stream().native();
    check(copies_ ? cudaMemcpyAsync(operands[1], operands[0], bytes_, cudaMemcpyDefault, stream)
                  : cudaMemsetAsync(operands[0], 0, bytes_, stream),
          "filling temporary memory");
  }

 private:
  std::size_t bytes_;
  bool copies_;
};

}  // namespace

SharedExecutable zero(std::size_t bytes) { return std::make_shared<Fill>(bytes, false); }
SharedExecutable copy_bytes(std::size_t bytes) { return std::make_shared<Fill>(bytes, true); }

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
