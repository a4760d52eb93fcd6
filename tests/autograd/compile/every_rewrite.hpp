#pragma once

#include "compile/plan.hpp"
#include "compile/report.hpp"
#include "compile/rewriter.hpp"
#include "compile/rewrites.hpp"
#include "core/recorder.hpp"

/// As `compile`, for an argument of one shape, but with every rewrite, on any device and at any size.
class EveryRewrite {
 public:
  using Function = std::function<Tensors(const Tensor&)>;

  explicit EveryRewrite(Function function) : function_(std::move(function)) {}

  Tensors operator()(const Tensor& x) {
    namespace detail = ag::detail;
    const auto rewrite = [](detail::Trace trace) { return detail::rewrite(std::move(trace), detail::Rewrites::all); };
    detail::Recorder::Tape tape;
    detail::Recorder recorder{tape, {}, {&x, 1}};
    Tensors results = function_(x);
    recorder.flush([&](const detail::Record& record, const detail::Binding& binding) {
      const std::vector<bool> varies(binding.numbers.size());
      if (!plan_) plan_.emplace(record, binding, varies, rewrite, std::make_shared<detail::Arena>());
      REQUIRE(record.has_form_of(plan_->record()));
      plan_->run(binding);
    });
    return results;
  }

  [[nodiscard]] std::string trace() const { return describe(plan_->program()); }
  [[nodiscard]] const ag::detail::Trace& rewritten() const { return plan_->program().trace(); }
  [[nodiscard]] std::size_t step_count() const { return rewritten().steps.size(); }

 private:
  Function function_;
  std::optional<ag::detail::Plan> plan_;
};
