#pragma once

// Holds a model's plans against it.

#include <algorithm>

#include "graph/program.hpp"
#include "image.hpp"
#include "profile.hpp"
#include "support/test.hpp"

namespace testing {

/// Whether a recorded card would try one of cuDNN's engines that compile. A plan cannot tell, as without a GPU none
/// loads.
inline bool has_compiled_engine(const builder::Program& program) {
  return std::ranges::any_of(problem_of(program).candidates(recorded_h100(), cx::Search::heuristics),
                             [](const cx::detail::Candidate& engine) {
                               return engine.name.starts_with("eng") && engine.compiles && !engine.fault;
                             });
}

inline void check_on_gpu(const Model& model, const cx::detail::SharedPlan& plan, bool in_place = false) {
  INFO(plan->engine);
  Image image{model, plan->slots, plan->workspace_size, in_place};
  image.run_on_gpu(plan);
  CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
}

/// Excludes one engine after the other, down to the steps.
inline void check_each_engine(const Model& model) {
  for (cx::Policy policy{.allow_tf32 = model.allow_tf32};;) {
    const cx::detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, policy);
    check_on_gpu(model, plan);
    if (plan->engine == "steps") break;
    policy.exclude.push_back(plan->engine.substr(0, plan->engine.find(':')));
  }
}

}  // namespace testing
