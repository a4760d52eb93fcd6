// The two ways to run a record.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "autograd/compile.hpp"
#include "compile/ports.hpp"
#include "compile/program.hpp"

namespace autograd::detail {

/// Launches the steps of `record` as eager code would have.
void run_eagerly(const Record& record, const Binding& binding);

/// A record, rewritten and given memory. It holds none of the user's tensors, and serves any call of its form.
class Plan {
 public:
  using Rewrite = std::function<Trace(Trace)>;

  /// The numbers that `varies` marks become inputs, and the others stay as they are in `first`.
  Plan(Record record, const Binding& first, std::vector<bool> varies, const Rewrite& rewrite,
       std::shared_ptr<Arena> arena);

  /// Which numbers must be inputs for it to serve `binding` too.
  [[nodiscard]] std::vector<bool> varying_with(const Binding& binding) const;
  [[nodiscard]] const std::vector<bool>& varying() const { return varies_; }

  void run(const Binding& binding);

  /// Whether `profile` can do without the inputs that `binding` has lost since it was run.
  [[nodiscard]] bool can_repeat(const Binding& binding) const { return ports_.can_repeat_with(binding.places); }
  Profile profile(const Binding& binding);

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const Program& program() const { return program_; }

 private:
  [[nodiscard]] Trace make_trace() const;
  void send_numbers(const std::vector<std::int64_t>& numbers);

  Record record_;
  std::vector<bool> varies_;
  std::vector<std::int64_t> fixed_;  ///< All of the first call's numbers.
  std::vector<std::int64_t> sent_;   ///< The varying ones that `inputs_` holds.
  std::shared_ptr<Storage> inputs_;
  std::shared_ptr<Arena> arena_;
  Program program_;
  Ports ports_;
  std::int64_t graph_name_ = 0;
  std::int64_t graphs_lost_ = 0;
};

}  // namespace autograd::detail
