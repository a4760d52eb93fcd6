#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compile/trace.hpp"

namespace autograd::detail {

/// While one exists, `apply` on its thread adds ops to it and launches nothing. If it is destroyed before `commit`,
/// the host state that it knows of goes back to what it was.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// This thread's recorder, or null.
  static Recorder* active() noexcept;

  /// A tensor with pending memory, for an output of the next step.
  Tensor declare(Layout layout);
  void add(std::shared_ptr<const Op> op, TensorSpan inputs, TensorSpan outputs);

  /// Notes that `tensor` stands for the next argument, and so is not one that the function captured.
  void mark_argument(const Tensor& tensor);

  /// Where `tensor` is in the trace. A storage that the trace has not met becomes a new buffer.
  Trace::Value value_of(const Tensor& tensor);
  [[nodiscard]] const Trace& trace() const { return trace_; }

  /// Notes that the function used `tensor`, in case it is later moved, frozen or replaced.
  void watch(const Tensor& tensor);

  /// Notes a read of the host state at `key`. Unless the trace has written that, replays need `guard` to hold.
  void read(const void* key, std::function<bool()> guard);
  /// Notes a write to the host state at `key`. It replaces any earlier `redo` for that key, unless the key is null.
  void write(const void* key, std::function<void()> redo, std::function<void()> undo);

  void read_grad(const Tensor& tensor);
  void write_grad(const Tensor& tensor, const Tensor& grad);

  /// Stops recording. Traced tensors that something still holds, such as results and gradients, get their memory.
  std::pair<Trace, HostEffects> finish();
  /// Keeps the changes to host state.
  void commit() noexcept { undos_.clear(); }

 private:
  [[nodiscard]] bool is_older(const Tensor& tensor) const { return tensor.impl()->serial < start_; }

  std::uint64_t start_ = next_serial();
  Trace trace_;
  HostEffects effects_;
  std::unordered_map<std::uint64_t, std::size_t> buffer_of_storage_;
  std::vector<std::pair<std::size_t, std::weak_ptr<Storage>>> declared_;
  std::unordered_set<std::uint64_t> watched_;
  std::unordered_set<const void*> known_keys_;
  std::unordered_map<const void*, std::size_t> write_of_key_;
  std::vector<std::function<void()>> undos_;
};

/// Suspends tracing, for state that is made once and not on each replay.
class Untraced {
 public:
  Untraced() noexcept;
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  Recorder* suspended_;
};

/// Throws if this thread is tracing; for `op`s that need a tensor's values on the host.
void forbid_while_tracing(std::string_view op);

/// Throws for a tensor that a failed trace left without memory.
void require_memory(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
