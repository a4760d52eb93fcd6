#pragma once

#include "generator/code.hpp"
#include "generator/prelude.hpp"
#include "generator/schedule.hpp"

namespace cudnnxx::detail::generator {

/// A schedule with its kernels compiled and loaded. The workspace holds the temporaries, then what libraries need.
class Steps final : public Executable {
 public:
  /// The schedule's kernels for `Steps`. Any thread may call it.
  [[nodiscard]] static std::string compile(const Schedule& schedule, const Target& target);

  /// `numerics` are those of the libraries that it calls.
  Steps(Schedule schedule, const std::string& code, const Target& target, const std::vector<Slot>& slots,
        Numerics numerics = {});

  void run(cudnnHandle_t handle, Pointers operands, void* workspace) const override;
  /// The same, with the fields for a check filled in.
  void run(cudnnHandle_t handle, Pointers operands, void* workspace, Arguments& arguments) const;

  [[nodiscard]] std::size_t workspace_size() const override { return workspace_size_; }
  [[nodiscard]] Numerics numerics() const override { return numerics_; }
  [[nodiscard]] std::size_t steps() const override { return steps_.size(); }

  /// A kernel of the source, loaded, so that a launch allocates nothing.
  [[nodiscard]] cudaKernel_t kernel(const std::string& name) const { return library_.value().kernel(name); }

 private:
  std::vector<Schedule::Step> steps_;
  std::size_t temporary_bytes_;
  std::size_t workspace_size_;
  Numerics numerics_;
  std::vector<std::size_t> numbers_;
  std::optional<KernelLibrary> library_;
  /// One for each step.
  std::vector<cudaKernel_t> kernels_;
};

/// Kernels that write the outputs, compiled and loaded.
[[nodiscard]] SharedExecutable kernels_for(const std::vector<Output>& outputs, const std::vector<Slot>& slots,
                                           const Target& target);

}  // namespace cudnnxx::detail::generator
