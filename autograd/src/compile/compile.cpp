#include "autograd/compile.hpp"

#include <algorithm>
#include <optional>

#include "autograd/backends.hpp"
#include "autograd/modes.hpp"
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

bool same_signature(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() && a.device() == b.device();
}

}  // namespace

struct TraceCache::Entry {
  Modes thread_modes = modes();
  backends::CudnnSettings cudnn = backends::cudnn;
  backends::CudaSettings cuda = backends::cuda;
  Tensors inputs;  ///< The trace reads these; each call copies its arguments in.
  Tensors results;
  HostEffects effects;
  std::optional<Program> program;

  [[nodiscard]] bool serves(TensorSpan arguments) const {
    return thread_modes == modes() && cudnn == backends::cudnn && cuda == backends::cuda &&
           std::ranges::equal(inputs, arguments, same_signature) && all_hold(effects.guards);
  }

  Tensors trace(const Function& function, TensorSpan arguments, CompileOptions options) {
    for (const Tensor& argument : arguments) inputs.push_back(allocate(dense_like(layout_of(argument))));
    Recorder recorder;
    for (const Tensor& input : inputs) recorder.mark_argument(input);
    {
      // Handles made inside the trace need no guards, so a step that asks for an argument's gradient is traced once.
      Tensors handles = inputs;
      for (Tensor& handle : handles) handle = handle.detach();
      results = function(handles);
    }
    for (Tensor& result : results) result = result.defined() ? result.detach() : result;
    auto [steps, host] = recorder.finish();
    effects = std::move(host);
    program.emplace(options.rewrite ? rewrite(std::move(steps)) : std::move(steps));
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
    std::vector<std::uint64_t> versions(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) versions[i] = storage_of(inputs[i].copy_(arguments[i])).version;
    program->run();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (storage_of(inputs[i]).version != versions[i]) arguments[i].copy_(inputs[i]);
    }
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
  auto entry = std::make_unique<Entry>();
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
