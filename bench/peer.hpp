#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace bench {

/// Another program that answers each line of its input with one line, so that its timings can alternate with ours.
class Peer {
 public:
  /// A program that cannot be started acts as one that has ended.
  explicit Peer(std::vector<std::string> command);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  /// Ends its input and waits for it.
  ~Peer();

  /// The next line, or nothing if the program has ended.
  [[nodiscard]] std::optional<std::string> read() const;
  /// Throws if the program ends without an answer.
  [[nodiscard]] std::string ask(const std::string& request) const;

 private:
  int channel_ = -1;
  std::optional<pid_t> process_;
};

}  // namespace bench
