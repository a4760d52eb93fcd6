// What passes use to find patterns in a trace and replace them.
#pragma once

#include <functional>
#include <optional>
#include <typeinfo>
#include <unordered_map>
#include <vector>

#include "compile/step_order.hpp"
#include "core/recorder.hpp"
#include "core/trace.hpp"

namespace autograd::detail {

using Value = Trace::Value;
using Step = Trace::Step;

/// A step whose op is a `Kind`. It stays valid after the step is replaced.
template <class Kind>
struct Match {
  StepId id = 0;
  const Kind& op;
  const std::vector<Value>& inputs;
  const std::vector<Value>& outputs;
};

/// Whether both have the same shape and type, and each element at the same offset.
bool same_layout(const Layout& a, const Layout& b);

/// Whether both are the same elements in the same shape.
bool same_value(const Value& a, const Value& b);

/// So much memory may be held for longer than the eager step holds it.
inline constexpr std::int64_t negligible_bytes = 1 << 18;

/// Which of the rewrites that only a GPU gains by are made. Tests ask for all, on any device and at any size.
enum class Rewrites : std::uint8_t { gainful, all };

/// Runs every pass, in order.
Trace rewrite(Trace trace, Rewrites which = Rewrites::gainful);

class Rewriter;

/// The new steps of a replacement, which are written as ordinary ops on stand-in tensors.
class Draft {
 public:
  /// Stands for `value`.
  Tensor operator[](const Value& value);
  Tensors operator[](const std::vector<Value>& values);

  /// Makes `result` what `old` holds. If the draft made it, with the same elements at the same offsets in any shape, it
  /// is written straight there; otherwise it is copied. What an op changes in place needs no call.
  void define(const Value& old, const Tensor& result);

  /// Applies `op`, defines `outputs` as its first results, and returns them all.
  template <std::derived_from<Op> Kind>
  Tensors apply(Kind op, const std::vector<Value>& inputs, const std::vector<Value>& outputs) {
    Tensors results = apply_all(std::move(op), (*this)[inputs]);
    for (std::size_t k = 0; k < outputs.size(); ++k) define(outputs[k], results[k]);
    return results;
  }

  /// The value of a tensor that the draft has made, for later replacements to read.
  Value keep(const Tensor& tensor);

 private:
  friend Rewriter;
  Draft(Rewriter& rewriter, Recorder::Tape& tape) : rewriter_(rewriter), recorder_(tape) {}
  Value outside(Value inside);
  std::vector<Step> finish();

  Rewriter& rewriter_;
  Recorder recorder_;
  std::unordered_map<std::size_t, Tensor> stand_ins_;     ///< By the trace's buffer.
  std::unordered_map<std::size_t, std::size_t> buffers_;  ///< The trace's buffer for each of the recorder's.
};

/// A trace while it is being rewritten. `replace` never drops a value that is still needed, nor reorders two uses of a
/// buffer that one of them writes, so a pass has only to get the arithmetic right.
class Rewriter {
 public:
  explicit Rewriter(Trace trace, Rewrites which = Rewrites::gainful);
  [[nodiscard]] Trace finish() &&;

  [[nodiscard]] Device device() const { return trace_.device; }
  /// Whether to make a rewrite that gains only on a GPU, and there only if `is_gain`.
  [[nodiscard]] bool pays(bool is_gain) const { return which_ == Rewrites::all || (device().is_cuda() && is_gain); }
  [[nodiscard]] const Trace::Buffer& buffer(const Value& value) const { return trace_.buffers[value.buffer]; }
  /// Whether only the steps can see `value`. Others are weights, state, arguments, results and kept gradients.
  [[nodiscard]] bool is_temporary(const Value& value) const { return buffer(value).storage == nullptr; }

  /// Whether `value` starts at a multiple of 16 bytes.
  [[nodiscard]] bool is_aligned(const Value& value) const;

  /// The steps in order, as they are now.
  [[nodiscard]] std::vector<StepId> steps() const;
  [[nodiscard]] const Step& step(StepId id) const { return *steps_[id]; }
  [[nodiscard]] bool is_live(StepId id) const { return order_.contains(id); }
  [[nodiscard]] StepId previous(StepId id) const { return order_.previous(id); }
  /// Greater for a later step. It is only for comparing, until the next change.
  [[nodiscard]] std::uint64_t position(StepId id) const { return order_.position(id); }

  /// The steps that use a buffer, in order.
  struct Users {
    std::vector<StepId> readers;
    std::vector<StepId> writers;
  };
  /// They are valid until the next change.
  [[nodiscard]] const Users& users(std::size_t buffer) const { return users_[buffer]; }
  /// The first of `ids`, which are in order, that is not before step `id`.
  [[nodiscard]] std::vector<StepId>::const_iterator first_from(const std::vector<StepId>& ids, StepId id) const;

  /// The steps that read, or write, any part of `value`'s buffer, in order.
  [[nodiscard]] std::vector<StepId> readers(const Value& value) const { return users_[value.buffer].readers; }
  [[nodiscard]] std::vector<StepId> writers(const Value& value) const { return users_[value.buffer].writers; }

  /// Step `id`, if it is still there and is a `Kind`.
  template <class Kind>
  [[nodiscard]] std::optional<Match<Kind>> as(StepId id) const {
    static_assert(std::is_final_v<Kind> || std::same_as<Kind, Op>);
    if (!is_live(id) || (std::is_final_v<Kind> && *kinds_[id] != typeid(Kind))) return std::nullopt;
    return Match<Kind>{id, static_cast<const Kind&>(*step(id).op), step(id).inputs, step(id).outputs};
  }

  /// Calls `body` with each step that is a `Kind`. It may replace steps; those that it adds are not visited.
  template <class Kind>
  void for_each(const auto& body) const {
    for (const StepId id : steps()) {
      if (const auto match = as<Kind>(id)) body(*match);
    }
  }

  /// The step that made `value`'s buffer, if it is a `Kind` and nothing changes the buffer afterwards. `value` may be
  /// any view of its output.
  template <class Kind>
  [[nodiscard]] std::optional<Match<Kind>> producer(const Value& value) const {
    const std::vector<StepId>& ids = users_[value.buffer].writers;
    return ids.size() == 1 && !step(ids[0]).reads(value.buffer) ? as<Kind>(ids[0]) : std::nullopt;
  }

  /// The step that reads `value`'s buffer, if it is a `Kind` and nothing else can see the buffer.
  template <class Kind>
  [[nodiscard]] std::optional<Match<Kind>> only_reader(const Value& value) const {
    const auto& [reading, writing] = users_[value.buffer];
    return reading.size() == 1 && is_temporary(value) && writing.size() == 1 ? as<Kind>(reading[0]) : std::nullopt;
  }

  /// Puts the ops that `body` applies where the last of `old` is, or as near before it as their operands allow, and
  /// removes `old`. Returns false, and changes nothing, if there is no such place or if a value of theirs that
  /// something else needs was not defined.
  bool replace(const std::vector<StepId>& old, const std::function<void(Draft&)>& body);
  /// The same for steps that are ready made.
  bool replace_steps(const std::vector<StepId>& old, std::vector<Step> added);

  std::size_t add_buffer(Trace::Buffer buffer);

  /// The last step that a replacement added.
  [[nodiscard]] StepId newest() const { return steps_.size() - 1; }

  /// Moves step `id`, and the steps that must follow it, behind step `after`. Returns false if that is one of them.
  bool delay(StepId id, StepId after);

  /// Moves step `id` up to just behind the last step that it must follow.
  void advance(StepId id);

  /// Makes the steps after step `after` use buffer `to` wherever they used buffer `from`, `shift` elements further on.
  /// After `StepOrder::end`, that is all of them.
  void redirect(std::size_t from, std::size_t to, StepId after, std::int64_t shift = 0);

  /// Puts `step` in the place of step `id`, under its number. Nothing is checked.
  void amend(StepId id, Step step);

  /// Moves a step to the prologue, and gives its results a storage that is yet to be pointed at memory.
  void hoist(StepId id);

  void set_lane(StepId id, Lane lane) { steps_[id]->lane = lane; }

 private:
  friend Draft;

  class Bounds;

  void add_step(Step step, StepId place);
  void remove(StepId id);
  /// Puts step `id` just before `place`.
  void move(StepId id, StepId place);
  /// Enters step `id` among the users of its buffers, or strikes it from them.
  void set_listed(StepId id, bool listed);
  [[nodiscard]] bool loses_a_value(const std::vector<StepId>& old, const std::vector<Step>& added) const;
  /// The step that `added` can go before, in place of `old`.
  [[nodiscard]] std::optional<StepId> place_for(const std::vector<StepId>& old, const std::vector<Step>& added) const;

  Trace trace_;
  Rewrites which_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<const std::type_info*> kinds_;  ///< Of each step's op. Every pass reads them all.
  StepOrder order_;
  Recorder::Tape tape_;       ///< For drafts.
  std::vector<Users> users_;  ///< Of each buffer.
};

}  // namespace autograd::detail
