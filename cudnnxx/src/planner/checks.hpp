#pragma once

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Some engines keep hardware descriptors in the workspace, and those need this much.
inline constexpr std::size_t workspace_alignment = 128;

/// The most slots that an operation can have; a run keeps its pointers on the stack.
inline constexpr std::size_t max_slots = 64;

/// Throws `InvalidArgument` if a tensor that is written has elements that may share an address.
void check_slots(std::string_view description, std::span<const Slot> slots);

/// The checks that need only the addresses: length, alignment and overlap of the operands and the workspace.
void check_extents(std::string_view description, std::span<const Slot> slots, std::span<const Memory> operands,
                   DeviceSpan<std::byte> workspace, std::size_t workspace_size);

/// Everything that must hold before a run, then the run. Throws `InvalidArgument` before it touches the GPU.
void check_and_run(std::string_view description, std::span<const Slot> slots, const Executable& executable,
                   Device device, HandleView handle, std::span<const Memory> operands, DeviceSpan<std::byte> workspace);

}  // namespace cudnnxx::detail
