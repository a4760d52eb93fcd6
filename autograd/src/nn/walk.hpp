#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The modules and tensors that `members` reaches, in PyTorch's order: a module's own tensors before its children's.
/// A training step may walk its model each time, so keys are put together only when they are asked for.
class Module::Walk final : public Members {
 public:
  struct Part {
    Module* module;
    std::size_t parent;
    std::string name;
  };

  struct Slot {
    Tensor tensor;
    std::size_t part;
    std::string name;
    bool is_parameter;
    bool is_saved;
    bool is_first;  ///< False for the later names of a shared tensor.
  };

  /// Throws InvalidArgument if a layer that is left out of `members` has something to train or to save.
  /// If it `lists`, the user is taken to know of the tensors that it finds.
  static Walk of(const Module& root, bool lists = true);
  /// One that checks and notes nothing.
  explicit Walk(Module& root) { enter({&root, 0, ""}); }

  /// The name that `parent` gives to `child`, if any. It looks at no other part of either.
  static std::optional<std::string> name_in(Module& parent, const Module& child);

  /// One for each of `parents_first`.
  [[nodiscard]] std::vector<std::string> paths() const;
  /// The tensors of the slots that `wanted` chooses, under their keys.
  [[nodiscard]] StateDict keyed(bool (*wanted)(const Slot&)) const;
  [[nodiscard]] StateDict saved() const {
    return keyed([](const Slot& slot) { return slot.is_saved; });
  }

  std::vector<Part> parents_first;
  std::vector<Module*> children_first;
  std::vector<Slot> slots;
  /// The layers that are left out of `members` and have no tensors of their own, as a `Dropout`.
  std::vector<Module*> unnamed;

 private:
  Walk() = default;

  void parameter(std::string_view name, const Tensor& tensor) override { add(name, tensor, true, true); }
  void buffer(std::string_view name, const Tensor& tensor, BufferOptions options) override {
    add(name, tensor, false, options.persistent);
  }
  void module(std::string_view name, Module& child) override;

  void add(std::string_view name, const Tensor& tensor, bool is_parameter, bool is_saved);
  void enter(Part part);
  void examine(const Module& holder, Module& left_out, bool refuses);

  std::vector<Part> children_;
  std::unordered_set<const void*> seen_;
};

/// "path.name", with no dot if either is empty.
std::string key_of(std::string_view path, std::string_view name);

}  // namespace autograd::nn
