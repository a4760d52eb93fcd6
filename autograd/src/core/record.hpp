// What one call of a compiled function did, in a form that is quick to write and to compare.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "autograd/backends.hpp"
#include "core/trace.hpp"

namespace autograd::detail {

/// The process's settings that kernels read as they are launched.
struct Settings {
  backends::CudnnSettings cudnn = backends::cudnn;
  backends::CudaSettings cuda = backends::cuda;

  [[nodiscard]] bool are_current() const { return cudnn == backends::cudnn && cuda == backends::cuda; }
  friend bool operator==(const Settings&, const Settings&) = default;
};

/// Ops over numbered buffers, which names no tensor and no address.
struct Record {
  enum class Role : std::uint8_t {
    temporary,  ///< The steps make it, and nothing holds it afterwards.
    result,     ///< They make it, and something does: a returned tensor, a gradient, a graph, any variable.
    argument,
    captured,  ///< Any other that was there before.
  };

  /// One that was there before is just the part of its storage that the steps use. So slices of a large tensor have one
  /// form wherever they are taken.
  struct Buffer {
    Role role{};
    std::int64_t bytes = 0;
    std::int64_t lead = 0;      ///< The bytes at its start that only serve to align it.
    std::uint64_t changes = 0;  ///< How often the steps write it.

    [[nodiscard]] bool is_input() const { return role >= Role::argument; }
    friend bool operator==(const Buffer&, const Buffer&) = default;
  };

  struct Step {
    std::shared_ptr<const Op> op;
    OpEquality equality = nullptr;
    std::size_t input_count = 0;
    std::size_t output_count = 0;
  };

  struct Operand {
    std::size_t buffer = 0;
    std::int64_t offset = 0;
    std::size_t rank = 0;
    DType dtype{};

    friend bool operator==(const Operand&, const Operand&) = default;
  };

  Device device{};
  Settings settings{};
  std::vector<Buffer> buffers{};
  std::vector<Step> steps{};
  std::vector<Operand> operands{};   ///< Each step's inputs and then its outputs.
  std::vector<std::int64_t> dims{};  ///< Each operand's sizes and then its strides.

  /// Whether both are the same but for their `numbers`.
  [[nodiscard]] bool has_form_of(const Record& other) const;
  /// The `bits_of` the constant operands of the elementwise steps, in order.
  [[nodiscard]] std::vector<std::int64_t> numbers() const;
  [[nodiscard]] std::vector<Trace::Step> unpacked_steps() const;
};

/// Where a buffer is in one call. A temporary has no storage, and a result's is pending until the steps have run.
struct Place {
  std::shared_ptr<Storage> storage{};
  std::int64_t start = 0;

  [[nodiscard]] std::byte* address() const { return static_cast<std::byte*>(storage->data()) + start; }
};

/// What differs between the calls that one form serves.
struct Binding {
  std::vector<Place> places{};  ///< Of each buffer.
  std::vector<std::int64_t> numbers{};
};

/// Whether the steps write a buffer whose memory is also part of another, as two tensors from `from_blob` can be.
bool has_overlap(const Record& record, const Binding& binding);

}  // namespace autograd::detail
