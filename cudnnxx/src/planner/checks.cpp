#include "planner/checks.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/errors.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail {

namespace {

[[noreturn]] void refuse(std::string_view description, const std::string& reason) {
  throw InvalidArgument{fmt::format("{}: {}", description, reason)};
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

bool is_written(const Slot& slot) { return slot.use == Use::write || slot.use == Use::write_in_place; }

bool on_device(const Slot& slot, const Memory& memory) { return memory.present && slot.use != Use::host_scalar; }

bool intersect(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return address_of(a) < address_of(b) + b_bytes && address_of(b) < address_of(a) + a_bytes;
}

bool overlap(const Slot& written, const Memory& a, const Slot& other, const Memory& b, std::size_t b_slot) {
  if (a.data == b.data) {
    if (std::ranges::count(written.may_replace, b_slot) > 0) return false;
    return written.use != Use::write_in_place || other.use != Use::read || written.layout != other.layout;
  }
  // Tensors with gaps can interleave without touching, as channel slices of one buffer do.
  return intersect(a.data, written.layout.size_bytes(), b.data, other.layout.size_bytes()) &&
         share_memory(written.layout, address_of(a.data), other.layout, address_of(b.data));
}

void check_operand(std::string_view description, const Slot& slot, const Memory& memory) {
  const Layout& layout = slot.layout;
  if (slot.is_exact ? memory.size != layout.size() : memory.size < layout.size()) {
    refuse(description, fmt::format("{} has {} elements, but {} needs {}{}", slot.name, memory.size, layout.to_string(),
                                    slot.is_exact ? "exactly " : "", layout.size()));
  }
  if (memory.data == nullptr) refuse(description, slot.name + " is a null pointer");
  if ((address_of(memory.data) & (layout.alignment().bytes - 1)) != 0) {
    const std::size_t actual = DeviceSpan{static_cast<std::byte*>(memory.data), 0}.alignment().bytes;
    refuse(description, fmt::format("{} is aligned to {} bytes, but its descriptor promises {}; give the descriptor "
                                    "Alignment{{{}}} to get an engine that accepts it",
                                    slot.name, actual, layout.alignment().bytes, actual));
  }
}

void check_residence(std::string_view description, std::string_view name, const void* pointer, Device device) {
  // Asking CUDA takes a quarter of a microsecond. It maps GPU memory in regions of 2 MiB, and allocators hand the same
  // ones out again and again, so those that have passed are remembered.
  thread_local std::array<std::pair<std::uintptr_t, int>, 256> passed{};
  const std::pair region{(address_of(pointer) >> 21) + 1, device.index()};
  auto& remembered = passed[region.first % passed.size()];
  if (remembered == region) return;

  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "finding out where an operand lives");
  if (attributes.type == cudaMemoryTypeUnregistered) {
    refuse(description, fmt::format("{} is not GPU memory", name));
  }
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != device.index()) {
    refuse(description,
           fmt::format("{} is on GPU {}, but the work is for GPU {}", name, attributes.device, device.index()));
  }
  if (attributes.type == cudaMemoryTypeDevice) remembered = region;
}

}  // namespace

void check_slots(std::string_view description, std::span<const Slot> slots) {
  if (slots.size() > max_slots) {
    refuse(description, fmt::format("it has {} operands, and the most is {}", slots.size(), max_slots));
  }
  for (const Slot& slot : slots) {
    if (is_written(slot) && slot.layout.may_overlap_itself()) {
      refuse(description, fmt::format("{} is written, but the strides of {} let its elements overlap", slot.name,
                                      slot.layout.to_string()));
    }
  }
}

void check_extents(std::string_view description, std::span<const Slot> slots, std::span<const Memory> operands,
                   DeviceSpan<std::byte> workspace, std::size_t workspace_size) {
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (on_device(slots[i], operands[i])) check_operand(description, slots[i], operands[i]);
  }
  if (workspace.size() < workspace_size) {
    refuse(description, fmt::format("the workspace has {} bytes, but {} are needed", workspace.size(), workspace_size));
  }
  if (workspace_size > 0 && address_of(workspace.data()) % workspace_alignment != 0) {
    refuse(description, fmt::format("the workspace must be aligned to {} bytes", workspace_alignment));
  }

  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!on_device(slots[i], operands[i])) continue;
    if (workspace_size > 0 &&
        intersect(operands[i].data, slots[i].layout.size_bytes(), workspace.data(), workspace_size)) {
      refuse(description, slots[i].name + " overlaps the workspace");
    }
    for (std::size_t j = 0; j < slots.size() && is_written(slots[i]); ++j) {
      if (j != i && on_device(slots[j], operands[j]) && overlap(slots[i], operands[i], slots[j], operands[j], j)) {
        refuse(description, fmt::format("{} is written, but it overlaps {}", slots[i].name, slots[j].name));
      }
    }
  }
}

void check_and_run(std::string_view description, std::span<const Slot> slots, const Executable& executable,
                   Device device, HandleView handle, std::span<const Memory> operands,
                   DeviceSpan<std::byte> workspace) {
  const std::size_t workspace_size = executable.workspace_size();
  check_extents(description, slots, operands, workspace, workspace_size);
  if (handle.native() == nullptr) refuse(description, "the cuDNN handle is null");
  if (const Device given = handle.device(); given != device) {
    refuse(description,
           fmt::format("the plan is for GPU {}, but the handle is of GPU {}", device.index(), given.index()));
  }

  const DeviceGuard guard{device};
  std::array<void*, max_slots> pointers;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (on_device(slots[i], operands[i])) check_residence(description, slots[i].name, operands[i].data, device);
    pointers[i] = operands[i].data;
  }
  if (workspace_size > 0) check_residence(description, "the workspace", workspace.data(), device);
  executable.run(handle.native(), std::span{pointers}.first(slots.size()), workspace.data());
}

}  // namespace cudnnxx::detail
