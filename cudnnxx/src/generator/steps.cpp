#include "generator/steps.hpp"

#include <algorithm>

#include <cudnnxx/detail/nvrtc.hpp>

namespace cudnnxx::detail::generator {

SharedExecutable kernels_for(const std::vector<Output>& outputs, const std::vector<Slot>& slots, const Target& target) {
  Schedule steps = schedule(outputs, slots.size(), Purpose::run);
  const std::string code = code_for(std::string{instructions} + steps.source, target);
  return std::make_shared<Steps>(std::move(steps), code, target, slots);
}

std::string Steps::compile(const Schedule& schedule, const Target& target) {
  if (std::ranges::all_of(schedule.steps, [](const Schedule::Step& step) { return step.kernel.empty(); })) return {};
  return compile_cuda(std::string{instructions} + schedule.source, target.architecture);
}

Steps::Steps(Schedule schedule, const std::string& code, const Target& target, const std::vector<Slot>& slots,
             Numerics numerics)
    : steps_{std::move(schedule.steps)},
      temporary_bytes_{schedule.temporary_bytes},
      workspace_size_{temporary_bytes_},
      numerics_{numerics} {
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot].use == Use::host_scalar) numbers_.push_back(slot);
  }
  if (target.handle != nullptr && !code.empty()) library_.emplace(code);
  for (const Schedule::Step& step : steps_) {
    kernels_.push_back(library_ && !step.library ? kernel(step.kernel) : nullptr);
    if (step.library) workspace_size_ = std::max(workspace_size_, temporary_bytes_ + step.library->workspace_size());
  }
}

void Steps::run(cudnnHandle_t handle, Pointers operands, void* workspace) const {
  Arguments arguments;
  run(handle, operands, workspace, arguments);
}

void Steps::run(cudnnHandle_t handle, Pointers operands, void* workspace, Arguments& arguments) const {
  auto* const temporaries = static_cast<std::byte*>(workspace);
  arguments.temporaries = temporaries;
  for (std::size_t i = 0; i < operands.size(); ++i) arguments.cells[i].pointer = operands[i];
  for (const std::size_t slot : numbers_) arguments.cells[slot].number = *static_cast<const float*>(operands[slot]);

  cudaStream_t stream = HandleView{handle}.stream().native();
  for (auto kernel = kernels_.begin(); const Schedule::Step& step : steps_) {
    std::array<void*, max_slots> pointers;
    if (step.library) {
      std::ranges::transform(step.operands, pointers.begin(), [&](const Schedule::Place& place) {
        return place.slot ? operands[*place.slot] : temporaries + place.offset;
      });
      step.library->run(handle, std::span{pointers}.first(step.operands.size()), temporaries + temporary_bytes_);
    } else {
      pointers[0] = &arguments;
      launch(*kernel, step.threads, pointers, stream);
    }
    ++kernel;
  }
}

}  // namespace cudnnxx::detail::generator
