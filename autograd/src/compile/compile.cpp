#include "autograd/compile.hpp"

#include <algorithm>
#include <optional>

#include "autograd/backends.hpp"
#include "autograd/modes.hpp"
#include "compile/arguments.hpp"
#include "compile/passes/passes.hpp"
#include "compile/program.hpp"
#include "compile/recorder.hpp"
#include "compile/report.hpp"
#include "core/modes.hpp"

namespace autograd::detail {
namespace {

/// Each trace holds the memory of a whole step.
constexpr std::size_t most_traces = 16;

bool all_hold(const std::vector<std::function<bool()>>& conditions) {
  return std::ranges::all_of(conditions, [](const auto& holds) { return holds(); });
}

}  // namespace

struct TraceCache::Entry {
  explicit Entry(TensorSpan arguments) : inputs(arguments) {}

  Modes thread_modes = modes();
  backends::CudnnSettings cudnn = backends::cudnn;
  backends::CudaSettings cuda = backends::cuda;
  Arguments inputs;
  Tensors results;
  HostEffects effects;
  std::optional<Program> program;

  [[nodiscard]] bool serves(TensorSpan arguments) const {
    return thread_modes == modes() && cudnn == backends::cudnn && cuda == backends::cuda && inputs.match(arguments) &&
           all_hold(effects.guards);
  }

  Tensors trace(const Function& function, TensorSpan arguments, CompileOptions options) {
    Recorder recorder;
    for (const Tensor& input : inputs.stand_ins()) recorder.mark_argument(input);
    {
      // Handles made inside the trace need no guards, so a step that asks for an argument's gradient is traced once.
      Tensors handles = inputs.stand_ins();
      for (Tensor& handle : handles) handle = handle.detach();
      results = function(handles);
    }
    for (Tensor& result : results) result = result.defined() ? result.detach() : result;
    auto [steps, host] = recorder.finish();
    effects = std::move(host);
    if (options.rewrite) steps = rewrite(std::move(steps));
    inputs.connect(steps);
    program.emplace(std::move(steps));
    Tensors copies = run(arguments);
    recorder.commit();
    return copies;
  }

  Tensors replay(TensorSpan arguments) {
    for (const auto& write : effects.writes) write();
    return run(arguments);
  }

  Tensors run(TensorSpan arguments) {
    const NoGradGuard no_grad;
    inputs.pass_in(arguments);
    program->run();
    inputs.pass_back(arguments);
    Tensors copies;
    for (const Tensor& result : results) copies.push_back(result.defined() ? result.clone() : result);
    return copies;
  }
};

TraceCache::TraceCache(CompileOptions options) : options_(options) {}
TraceCache::TraceCache(TraceCache&&) noexcept = default;
TraceCache& TraceCache::operator=(TraceCache&&) noexcept = default;
TraceCache::~TraceCache() = default;

Tensors TraceCache::call(const Function& function, TensorSpan arguments) {
  if (Recorder::active() != nullptr || is_anomaly_enabled()) return function(arguments);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    require(arguments[i].defined(), "compile", "argument {} is undefined", i);
    require(!arguments[i].requires_grad(), "compile",
            "argument {} requires grad, but gradients do not leave a compiled step; detach it, or capture it instead",
            i);
  }

  std::erase_if(entries_, [](const auto& entry) { return !all_hold(entry->effects.captures); });
  const auto found = std::ranges::find_if(entries_, [&](const auto& entry) { return entry->serves(arguments); });
  if (found != entries_.end()) {
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front()->replay(arguments);
  }

  if (entries_.size() == most_traces) entries_.pop_back();
  auto entry = std::make_unique<Entry>(arguments);
  Tensors results = entry->trace(function, arguments, options_);
  entries_.insert(entries_.begin(), std::move(entry));
  return results;
}

std::string TraceCache::trace() const {
  require<Error>(!entries_.empty(), "trace", "there is no trace yet; call the compiled function first");
  return describe(*entries_.front()->program);
}

Profile TraceCache::profile() {
  forbid_while_tracing("profile");
  require<Error>(!entries_.empty(), "profile", "there is no trace yet; call the compiled function first");
  Entry& last = *entries_.front();
  require<Error>(all_hold(last.effects.captures) && all_hold(last.effects.guards), "profile",
                 "the last call's trace no longer holds, as a tensor or a mode that it used has changed; call the "
                 "compiled function again first");
  for (const auto& write : last.effects.writes) write();
  return make_profile(last.program->trace(), last.program->run_timed());
}

}  // namespace autograd::detail
