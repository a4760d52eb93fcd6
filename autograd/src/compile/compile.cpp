#include "autograd/compile.hpp"

#include <algorithm>
#include <list>
#include <optional>

#include "autograd/modes.hpp"
#include "compile/call.hpp"
#include "compile/plan_cache.hpp"
#include "compile/report.hpp"
#include "compile/rewriter.hpp"
#include "core/recorder.hpp"

namespace autograd::detail {

struct Compiler::State {
  /// The last call with a signature, under `assume_static`.
  struct Static {
    Signature signature;
    Replay replay;
    /// Whether the call before it did the same. A first call often differs, as when it makes gradients or state.
    bool is_confirmed = false;
  };

  explicit State(CompileOptions given)
      : options(given), plans([given](Trace trace) { return given.rewrite ? rewrite(std::move(trace)) : trace; }) {}

  CompileOptions options;
  Recorder::Tape tape;
  PlanCache plans;
  std::list<Static> statics;
  /// The plan of each part of the last call, or null where it ran eagerly.
  std::optional<std::vector<std::shared_ptr<Plan>>> last_plans;
  std::shared_ptr<const Call> last_call;  ///< Null unless it ran as one plan.

  std::shared_ptr<Plan> run(const Record& record, const Binding& binding) {
    return last_plans->emplace_back(plans.run(record, binding));
  }

  Listing record_and_run(TensorSpan arguments, const Body& body) {
    last_plans.emplace();
    last_call.reset();
    Recorder recorder{tape, std::bind_front(&State::run, this), arguments};
    Listing results;
    try {
      results = body();
    } catch (...) {
      // Eager code would have done all that came before the exception.
      recorder.flush(run_eagerly);
      throw;
    }
    recorder.flush([&](const Record& record, const Binding& binding) {
      const bool is_whole = recorder.is_whole();
      const std::shared_ptr<Plan> plan = run(record, binding);
      if (is_whole && plan) last_call = std::make_shared<const Call>(plan, binding, std::move(recorder.host_effects));
    });
    return results;
  }

  Tensors call_static(const Listing& arguments, const Body& body) {
    Signature signature{arguments};
    const auto known = std::ranges::find(statics, signature, &Static::signature);
    std::optional<Replay> earlier;
    if (known != statics.end()) {
      if (auto results = known->is_confirmed ? known->replay.run(arguments.tensors) : std::nullopt) {
        last_plans = {known->replay.plan()};
        last_call = known->replay.call();
        return std::move(*results);
      }
      earlier = std::move(known->replay);
      statics.erase(known);
    }

    const Listing results = record_and_run(arguments.tensors, body);
    if (auto replay = last_call != nullptr ? Replay::of(last_call, arguments, results) : std::nullopt) {
      constexpr std::size_t most = 64;
      if (statics.size() == most) statics.pop_back();
      const bool is_confirmed = earlier && replay->repeats(*earlier);
      statics.push_front({std::move(signature), std::move(*replay), is_confirmed});
    }
    return {};
  }
};

Compiler::Compiler(CompileOptions options) : state_(std::make_unique<State>(options)) {}
Compiler::Compiler(Compiler&&) noexcept = default;
Compiler& Compiler::operator=(Compiler&&) noexcept = default;
Compiler::~Compiler() = default;

Tensors Compiler::call(const Listing& arguments, const Body& body) {
  if (is_recording() || is_anomaly_enabled()) {
    body();
  } else if (state_->options.assume_static) {
    return state_->call_static(arguments, body);
  } else {
    state_->record_and_run(arguments.tensors, body);
  }
  return {};
}

std::int64_t Compiler::trace_count() const { return state_->plans.plans_made(); }

std::string Compiler::trace() const {
  require<Error>(state_->last_plans.has_value(), "trace", "there is no trace yet; call the compiled function first");
  std::string text;
  for (const auto& plan : *state_->last_plans) text += plan ? describe(plan->program()) : "steps that ran eagerly\n";
  return text.empty() ? "no steps\n" : text;
}

Profile Compiler::profile() {
  const Eagerly eagerly;
  require<Error>(state_->last_plans.has_value(), "profile", "there is no trace yet; call the compiled function first");
  require<Error>(
      state_->last_call != nullptr, "profile",
      "the last call did not run as one trace: it ran eagerly, read a value on the host or used two devices");
  return state_->last_call->profile();
}

}  // namespace autograd::detail
