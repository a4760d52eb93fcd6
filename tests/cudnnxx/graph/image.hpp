#pragma once

// All the memory of one run of a modelled graph, with guard bytes around each operand and the workspace.

#include "model.hpp"
#include "planner/problem.hpp"

namespace testing {

class Image {
 public:
  /// With `in_place`, an output takes the memory of an input where the plan allows it.
  Image(const Model& model, const std::vector<cx::detail::Slot>& slots, std::size_t workspace_size, bool in_place);

  void run_on_gpu(const cx::detail::SharedPlan& plan);
  /// `run` gets the operands and the workspace.
  void run_on_host(const std::function<void(cx::detail::Pointers, void*)>& run);

  /// The first wrong value or stray write, or nothing.
  [[nodiscard]] std::string fault() const;

 private:
  const Model& model_;
  std::vector<cx::detail::Slot> slots_;
  std::size_t workspace_size_;
  std::vector<std::byte> bytes_, before_;
  /// One for each slot, then the workspace's.
  std::vector<std::size_t> offsets_;
};

/// The share of the outputs' values that the model knows so well that 0 in their place, or a twentieth more, would
/// fail.
double known_share(const Model& model);

}  // namespace testing
