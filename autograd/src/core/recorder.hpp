#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <memory_resource>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/record.hpp"
#include "core/tracing.hpp"

namespace autograd::detail {

/// While one exists, `apply` on its thread adds ops to it and launches nothing.
class Recorder {
 public:
  /// Runs a record, and so gives its results their memory.
  using Runner = std::function<void(const Record&, const Binding&)>;

  class Tape;

  /// With no `runner` it takes every op. `tape` and `arguments` must outlive it.
  explicit Recorder(Tape& tape, Runner runner = {}, TensorSpan arguments = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// The recorder that is to take an op with these operands. If there is none, the op must run at once, and any
  /// recorded ones that it could depend on have run.
  static Recorder* taker_of(TensorSpan inputs, const std::vector<Result>& results);

  /// Whether `tensor` was to be made by steps that have failed. Another thread's unfinished ones look the same.
  static bool is_lost(const Tensor& tensor);

  /// A tensor with pending memory, for an output of the next step.
  Tensor declare(Layout layout);
  void add(std::shared_ptr<const Op> op, OpEquality equality, TensorSpan inputs, TensorSpan outputs);

  /// Gives `runner` what has been recorded, if anything, and starts a new record.
  void flush(const Runner& runner);
  /// Does that with its own runner, in the middle of a call.
  void interrupt();

  /// Whether the present record has all the ops since the recorder was made.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  /// What `repeat_in_replays` has been given.
  std::vector<std::function<void()>> host_effects;

  /// @name The record so far, as part of a trace over whole storages
  /// @{
  Trace::Value value_of(const Tensor& tensor) { return {buffer_of(tensor), layout_of(tensor)}; }
  [[nodiscard]] Trace::Buffer buffer(std::size_t number) const;
  [[nodiscard]] std::vector<Trace::Step> steps() const { return record_.unpacked_steps(); }
  /// @}

 private:
  friend bool has_recorded_before(std::uint64_t serial) noexcept;

  /// The storage of a buffer, and for an input the bytes of it that have been used.
  struct Source {
    std::shared_ptr<Storage> input{};
    std::weak_ptr<Storage> declared{};
    std::uint64_t serial = 0;
    std::int64_t first = std::numeric_limits<std::int64_t>::max();
    std::int64_t end = 0;
  };

  [[nodiscard]] bool has_declared(const Storage& storage) const;
  [[nodiscard]] bool is_argument(const Storage& storage) const;
  [[nodiscard]] bool can_wait(const Tensor& input) const;
  bool takes(TensorSpan inputs, Device device);
  std::size_t buffer_of(const Tensor& tensor);
  void add_operand(const Tensor& tensor);
  void settle_buffers();
  void clear();

  Runner runner_;
  TensorSpan arguments_;
  Recorder* outer_;
  bool was_suspended_;
  bool is_whole_ = true;
  bool is_flushing_ = false;
  std::uint64_t started_ = next_serial();
  std::uint64_t record_started_ = 0;
  Tape& tape_;
  Record& record_;
  std::vector<Source>& sources_;  ///< Of each buffer.
};

/// What a recorder writes on. Kept from call to call, it spares each the page faults of as much new memory.
class Recorder::Tape {
  friend Recorder;

  Record record_;
  Binding binding_;
  std::vector<Source> sources_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<const Storage*, std::size_t> buffer_of_input_{&nodes_};
};

}  // namespace autograd::detail
