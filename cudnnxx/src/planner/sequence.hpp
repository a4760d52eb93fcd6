#pragma once

#include <optional>
#include <vector>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Where a step of a sequence finds an operand: in the sequence's own operands, in its temporary memory, or in the
/// first of the two that is present. With neither, the step gets null.
struct Ref {
  std::optional<std::size_t> slot;
  std::size_t slot_offset = 0;
  std::optional<std::size_t> temporary;

  /// The sequence's own operands, in their order.
  [[nodiscard]] static std::vector<Ref> to_slots(std::size_t count);
};

/// Executables that run in turn. The workspace holds the temporaries, and after them what the steps share.
class Sequence final : public Executable {
 public:
  [[nodiscard]] Ref temporary(std::size_t bytes);
  /// The operand in `slot`, or a temporary if it is absent.
  [[nodiscard]] Ref slot_or_temporary(std::size_t slot, std::size_t bytes);

  /// With `unless_present`, the step is left out of runs that have that operand.
  void add(SharedExecutable executable, std::vector<Ref> operands, std::optional<std::size_t> unless_present = {});

  void run(cudnnHandle_t handle, Pointers operands, void* workspace) const override;
  [[nodiscard]] std::size_t workspace_size() const override { return temporary_bytes_ + step_bytes_; }

  /// What a temporary of this size adds to the workspace.
  [[nodiscard]] static constexpr std::size_t footprint(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

 private:
  struct Step {
    SharedExecutable executable;
    std::vector<Ref> operands;
    std::optional<std::size_t> unless_present;
  };

  std::vector<Step> steps_;
  std::size_t temporary_bytes_ = 0;
  std::size_t step_bytes_ = 0;
};

/// A step whose one operand is set to zero.
[[nodiscard]] SharedExecutable zero(std::size_t bytes);

/// A step that copies its first operand to its second.
[[nodiscard]] SharedExecutable copy_bytes(std::size_t bytes);

/// The candidate with what it builds passed through `wrap`.
[[nodiscard]] Candidate wrapped(Candidate candidate, std::function<SharedExecutable(SharedExecutable)> wrap);

}  // namespace cudnnxx::detail
