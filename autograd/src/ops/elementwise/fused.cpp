#include "ops/elementwise/fused.hpp"

#include <algorithm>

#include "device/launch.hpp"

namespace autograd::detail {

std::string_view Fused::name() const {
  if (!name_.empty()) return name_;
  // Folds, and the functions of whole tensors. Conversions and the work on statistics would only hide them.
  constexpr std::size_t most = 8;
  constexpr std::array folds{"sum", "max", "squares", "norm", "mean", "deviation"};
  const std::vector<Formula::Traits> traits = formula_.traits();
  std::vector<std::string> names;
  for (std::size_t n = 0; n < traits.size(); ++n) {
    const Formula::Node& node = formula_.nodes[n];
    if (node.contraction) names.emplace_back(node.contraction->problem.index() == 0 ? "matmul" : "depthwise");
    if (node.kind == Formula::Node::Kind::fold) names.emplace_back(folds.at(static_cast<std::size_t>(node.fold)));
    if (node.kind == Formula::Node::Kind::map && node.function != kernels::Function::copy &&
        traits[n].dims == formula_.all()) {
      names.emplace_back(kernels::info(node.function).name);
    }
  }
  if (const std::size_t count = names.size(); count > most) {
    names.resize(most);
    names.push_back(fmt::format("and {} more", count - most));
  }
  return name_ = fmt::format("{}[{}]", formula_.unless_equal ? "again" : "fused", fmt::join(names, " "));
}

void Fused::run(TensorSpan inputs, TensorSpan outputs) const {
  FormulaCall call = this->call();
  const Formula::Node* const contracted = formula_.contracted();
  const std::size_t more = contracted != nullptr   ? contracted->contraction->operands.size()
                           : formula_.unless_equal ? 2
                                                   : 0;
  const auto reads = std::ranges::count(formula_.nodes, Formula::Node::Kind::read, &Formula::Node::kind);
  for (const TensorSpan tensors : {inputs.first(reads), outputs, inputs.subspan(reads, more)}) {
    for (const Tensor& tensor : tensors) call.data.push_back(data_of(tensor));
  }
  const auto number = [&](std::ptrdiff_t k) { return *data_of<float>(inputs[reads + k]); };
  if (formula_.unless_equal && outputs[0].device().is_cpu() && number(0) == number(1)) return;
  launch(outputs[0].device(), call);
}

}  // namespace autograd::detail
