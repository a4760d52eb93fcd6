#pragma once

#include <exception>
#include <optional>

#include <cudnnxx/error.hpp>

namespace cudnnxx {

namespace detail {

struct Failure {
  /// Of the exception that is being handled.
  static Failure current() noexcept;

  std::exception_ptr exception;
  const char* reason = "";
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
};

}  // namespace detail

/// What `try_plan` gives: a plan, or the reason why there is none.
template <class P>
class [[nodiscard]] Result {
 public:
  explicit Result(P plan) : plan_{std::move(plan)} {}
  explicit Result(const detail::Failure& failure) noexcept : failure_{failure} {}
  // There is no move, which would leave the reason without its owner.
  Result(const Result&) = default;
  Result& operator=(const Result&) = default;

  /// Whether there is a plan.
  explicit operator bool() const noexcept { return plan_.has_value(); }

  /// The plan. If there is none, it throws what planning would have.
  [[nodiscard]] const P& value() const& {
    if (!plan_) std::rethrow_exception(failure_.exception);
    return *plan_;
  }
  [[nodiscard]] P value() const&& { return value(); }

  /// The error's `what()`, which lives as long as the result. Empty if there is a plan.
  [[nodiscard]] std::string_view reason() const noexcept { return failure_.reason; }
  /// The error's status, whose category tells a wrong call from one that is not supported. `CUDNN_STATUS_SUCCESS` if
  /// there is a plan, and `CUDNN_STATUS_INTERNAL_ERROR` for an exception that is not cudnnxx's.
  [[nodiscard]] cudnnStatus_t status() const noexcept { return failure_.status; }

 private:
  std::optional<P> plan_;
  detail::Failure failure_;
};

/// Any `plan_` function in a form that throws nothing: `try_plan([&] { return plan_forward(handle, ...); })`. Make the
/// descriptors inside it, and their errors become reasons too.
template <class Make>
auto try_plan(const Make& make) noexcept -> Result<decltype(make())> {
  try {
    return Result<decltype(make())>{make()};
  } catch (...) {
    return Result<decltype(make())>{detail::Failure::current()};
  }
}

}  // namespace cudnnxx
