// An example's input, target and further fields, all treated alike.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "autograd/data/collate.hpp"

namespace autograd::detail {

/// The defined tensors under their names. Throws InvalidArgument if there is none, or a further field has a taken name.
StateDict fields_of(std::string_view op, const data::Example& example);

/// An example that has `change(name, tensor)` for each of `fields`.
template <class Change>
data::Example example_of(const StateDict& fields, const Change& change) {
  data::Example example;
  for (const auto& [name, value] : fields) {
    if (name == "input") {
      example.input = change(name, value);
    } else if (name == "target") {
      example.target = change(name, value);
    } else {
      example.fields.insert_or_assign(name, change(name, value));
    }
  }
  return example;
}

/// An example's fields, and the number by which a message calls it.
struct Numbered {
  StateDict fields;
  std::int64_t number;
};

/// Throws InvalidArgument unless both have the same names and types, and the same shapes but for what `paddings` mends.
void check_alike(std::string_view op, const Numbered& example, const Numbered& sample,
                 const std::map<std::string, data::Padding>& paddings = {});

}  // namespace autograd::detail
