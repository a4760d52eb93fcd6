// Reduces a batch norm of any format, mode and blending to a Kernel.

#include <cmath>

#include <cudnnxx/batch_norm/plan.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "classic/elementwise.hpp"
#include "families/batch_norm/passes.hpp"
#include "planner/planner.hpp"

namespace cudnnxx::detail {

namespace batch_norm {

namespace {

/// The packed order that the kernel works in. Per-activation parameters must be in the same order as the data.
Order working_order(const BatchNorm& norm) {
  const Layout& data = norm.data;
  if (data.order() != Order::strided) return data.order();
  if (norm.options.mode == BatchNormMode::per_activation || data.is_packed_as(Order::channels_first)) {
    return Order::channels_first;
  }
  return data.strides()[1] == 1 ? Order::channels_last : Order::channels_first;
}

Kernel kernel_for(Pass pass, const BatchNorm& norm, const Layout& parameters, Order order) {
  const std::int64_t samples = norm.data.dim(0);
  const auto channels = static_cast<std::int64_t>(parameters.count());
  const auto pixels = static_cast<std::int64_t>(norm.data.count()) / samples / channels;
  if (pixels == 1) order = Order::channels_last;
  if (channels == 1) order = Order::channels_first;
  return {pass, packed(norm.data.type(), order, {samples, channels, pixels, 1}),
          packed(parameters.type(), order, {1, channels, 1, 1}, parameters.alignment()), norm.options, norm.fusion};
}

std::vector<Slot> slots_for(Pass pass, const BatchNorm& norm, const Layout& p) {
  const Layout& d = norm.data;
  // An operand that the fusion lacks is never present, and a search need not allocate it.
  const Layout unused = packed(d.type(), Order::channels_first, {1});
  const Layout& if_added = norm.fusion == BatchNormFusion::add_relu ? d : unused;
  const Layout& if_fused = norm.fusion != BatchNormFusion::none ? d : unused;
  constexpr Use write = Use::write;
  if (pass == Pass::backward) {
    return {{"x", d},          {"y", if_fused},         {"dy", d},
            {"dx", d, write},  {"dz", if_added, write}, {"scale", p},
            {"bias", p},       {"dscale", p, write},    {"dbias", p, write},
            {"saved.mean", p}, {"saved.inv_std", p}};
  }
  const Use running = pass == Pass::training ? write : Use::read;
  std::vector<Slot> slots{{"x", d},
                          {"z", if_added},
                          {"y", d, write},
                          {"scale", p},
                          {"bias", p},
                          {"running.mean", p, running},
                          {"running.variance", p, running, 1}};
  if (pass == Pass::training) {
    slots.push_back({"saved.mean", p, write});
    slots.push_back({"saved.inv_std", p, write});
    slots.push_back({"averaging_factor", packed(CUDNN_DATA_DOUBLE, Order::channels_first, {1}), Use::host_scalar, 0.1});
  }
  return slots;
}

}  // namespace

std::vector<std::pair<std::size_t, Use>> data_slots(Pass pass, BatchNormFusion fusion) {
  const bool adds = fusion == BatchNormFusion::add_relu;
  std::vector<std::pair<std::size_t, Use>> slots;
  if (pass == Pass::backward) {
    slots = {{backward::x, Use::read}, {backward::dy, Use::read}, {backward::dx, Use::write}};
    if (fusion != BatchNormFusion::none) slots.emplace_back(backward::y, Use::read);
    if (adds) slots.emplace_back(backward::dz, Use::write);
  } else {
    slots = {{forward::x, Use::read}, {forward::y, Use::write}};
    if (adds) slots.emplace_back(forward::z, Use::read);
  }
  return slots;
}

Problem problem_for(Pass pass, const BatchNorm& norm, Blending data, Blending parameters) {
  constexpr std::array names{"training", "inference", "backward"};
  std::string description =
      fmt::format("{} {}{}", names.at(static_cast<std::size_t>(pass)), norm.to_string(), blend_suffix(data));
  if (parameters != Blending{}) description += ", for the parameters" + blend_suffix(parameters);
  const Layout statistics = norm.parameters();
  require(pass == Pass::inference || norm.data.count() > statistics.count(),
          "{}: each statistic would be of one value, and a variance needs at least two", description);

  // cuDNN's fast kernels do not blend, and take neither strides nor misaligned data, so they get copies.
  const Order order = working_order(norm);
  const bool repack = !norm.data.is_packed_as(order) || norm.data.alignment() != Alignment{};
  const Layout copy = packed(norm.data.type(), order, dims_of(norm.data));
  std::vector<Staging> stagings;
  for (const auto& [slot, use] : data_slots(pass, norm.fusion)) {
    if (repack || (use == Use::write && data != Blending{})) stagings.push_back({slot, norm.data, copy, use, data});
  }
  if (parameters != Blending{}) {
    for (const std::size_t slot : {backward::dscale, backward::dbias}) {
      stagings.push_back({slot, statistics, statistics, Use::write, parameters});
    }
  }

  const Kernel kernel = kernel_for(pass, norm, statistics, order);
  const auto candidates = [kernel, stagings](const Target& target, Search search) {
    std::vector<Candidate> all = routes(kernel, target, search);
    for (Candidate& candidate : all) candidate = staged(std::move(candidate), slot_count(kernel.pass), stagings);
    return all;
  };
  Problem problem{description, slots_for(pass, norm, statistics), candidates};
  if (pass != Pass::backward || norm.fusion != BatchNormFusion::relu) {
    problem.make_check = std::bind_front(check_of, kernel, problem.slots, data, parameters);
  }
  return problem;
}

}  // namespace batch_norm

Layout BatchNorm::parameters() const {
  require(std::isfinite(options.epsilon) && options.epsilon >= 0,
          "batch norm's epsilon must be finite and not negative, but it is {}", options.epsilon);
  std::vector dims = dims_of(data);
  dims[0] = 1;
  if (options.mode != BatchNormMode::per_activation) std::fill(dims.begin() + 2, dims.end(), 1);
  const cudnnDataType_t type = compute_type(data.type());
  return packed(type, data.order() == Order::strided ? Order::channels_first : data.order(), dims,
                Alignment{std::max(data.alignment().bytes, size_of(type))});
}

std::string BatchNorm::to_string() const {
  constexpr std::array modes{"spatial", "spatial-persistent", "per-activation"};
  constexpr std::array fusions{"", " + ReLU", " + add + ReLU"};
  return fmt::format("{} batch norm{} of {}, epsilon {}", entry(modes, options.mode), entry(fusions, fusion),
                     data.to_string(), options.epsilon);
}

void check_averaging_factor(double factor) {
  require(factor >= 0 && factor <= 1, "batch norm's averaging factor must be from 0 to 1, but it is {}", factor);
}

SharedPlan plan_batch_norm_training(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend) {
  return make_plan(handle, problem_for(batch_norm::Pass::training, norm, blend), policy);
}

SharedPlan plan_batch_norm_inference(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending blend) {
  return make_plan(handle, problem_for(batch_norm::Pass::inference, norm, blend), policy);
}

SharedPlan plan_batch_norm_backward(HandleView handle, const BatchNorm& norm, const Policy& policy, Blending data,
                                    Blending parameters) {
  return make_plan(handle, problem_for(batch_norm::Pass::backward, norm, data, parameters), policy);
}

}  // namespace cudnnxx::detail
