#include "metrics.hpp"

#include <autograd/creation.hpp>

namespace programs {
namespace {

namespace ag = autograd;

constexpr std::int64_t columns = 6;

}  // namespace

ag::StateDict Metrics::state_dict() const {
  std::vector<double> table;
  for (const EpochMetrics& e : epochs) {
    table.insert(table.end(), {e.train.loss, e.train.accuracy, e.held.loss, e.held.accuracy, e.lr, e.seconds});
  }
  return {{"totals", totals},
          {"seconds", ag::full({}, seconds, {ag::float64})},
          {"epochs", ag::tensor(table).view({std::ssize(epochs), columns})}};
}

void Metrics::load_state_dict(const ag::StateDict& state) {
  const ag::Tensor& stored = state.at("epochs");
  const std::vector<double> table = stored.view({stored.size(0), columns}).tolist<double>();
  totals.copy_(state.at("totals"));
  seconds = state.at("seconds").item<double>();
  epochs.clear();
  for (auto row = table.begin(); row != table.end(); row += columns) {
    epochs.push_back({{row[0], row[1]}, {row[2], row[3]}, row[4], row[5]});
  }
}

std::string to_csv(const std::vector<EpochMetrics>& epochs) {
  std::string text = "epoch,train_loss,train_accuracy,val_loss,val_accuracy,lr,seconds\n";
  int number = 0;
  for (const EpochMetrics& e : epochs) {
    text += fmt::format("{},{:.6f},{:.6f},{:.6f},{:.6f},{:.6g},{:.2f}\n", ++number, e.train.loss, e.train.accuracy,
                        e.held.loss, e.held.accuracy, e.lr, e.seconds);
  }
  return text;
}

}  // namespace programs
