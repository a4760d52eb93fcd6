// Doing a call again without its C++.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compile/plan.hpp"
#include "core/modes.hpp"

namespace autograd::detail {

/// A call that ran as one plan. It keeps neither that nor any tensor alive.
class Call {
 public:
  Call(const std::shared_ptr<Plan>& plan, const Binding& binding, std::vector<std::function<void()>> host_effects);

  /// Runs its steps again and times them. Throws Error if that can no longer be done.
  [[nodiscard]] Profile profile() const;

 private:
  friend class Replay;

  struct WeakPlace {
    std::weak_ptr<Storage> storage;
    std::int64_t start = 0;
  };

  /// A place has no storage if that is gone.
  [[nodiscard]] Binding binding() const;
  /// Does what recording would do beside running the steps.
  void repeat_effects(const Record& record, const Binding& binding) const;

  std::weak_ptr<Plan> plan_;
  std::vector<WeakPlace> places_;
  std::vector<std::int64_t> numbers_;
  std::vector<std::function<void()>> host_effects_;
};

/// All that a static function can tell about a call without reading a tensor's values.
class Signature {
 public:
  explicit Signature(const Listing& arguments);
  friend bool operator==(const Signature&, const Signature&) = default;

 private:
  Modes modes_ = modes();
  Settings settings_;
  std::vector<std::int64_t> words_;
};

/// A call as a function of its arguments, for `assume_static`.
class Replay {
 public:
  /// Null unless the call is known to need nothing but its steps: no argument is tied to another or to a gradient, and
  /// each result is new and has no graph that is still to be used.
  static std::optional<Replay> of(std::shared_ptr<const Call> call, const Listing& arguments, const Listing& results);

  /// Whether `earlier` ran the same plan with the same numbers and captured tensors.
  [[nodiscard]] bool repeats(const Replay& earlier) const;

  /// Returns the results. Does nothing if a tensor that the call used is gone, or if `arguments` overlap.
  [[nodiscard]] std::optional<Tensors> run(TensorSpan arguments) const;

  [[nodiscard]] const std::shared_ptr<const Call>& call() const { return call_; }
  [[nodiscard]] std::shared_ptr<Plan> plan() const { return call_->plan_.lock(); }

 private:
  struct Argument {
    std::size_t position = 0;
    std::size_t buffer = 0;
    std::int64_t shift = 0;  ///< From its first element to the start of the buffer, in bytes.
  };

  std::shared_ptr<const Call> call_;
  std::vector<Argument> arguments_;                   ///< Those that the steps use.
  std::vector<std::optional<Trace::Value>> results_;  ///< Null for an undefined one.
};

}  // namespace autograd::detail
