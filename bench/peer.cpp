#include "peer.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace bench {

Peer::Peer(std::vector<std::string> command) {
  // Unlike a pipe, a socket can be written without a signal when the other end is gone.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error{errno, std::generic_category(), "starting " + command.front()};
  }
  channel_ = ends[0];

  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t process = 0;
  if (posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) process_ = process;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
}

Peer::~Peer() {
  close(channel_);
  if (process_) waitpid(*process_, nullptr, 0);
}

std::optional<std::string> Peer::read() const {
  std::string line;
  for (char c = 0; recv(channel_, &c, 1, 0) == 1; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

std::string Peer::ask(const std::string& request) const {
  const std::string line = request + '\n';
  const bool sent = send(channel_, line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);
  if (auto answer = sent ? read() : std::nullopt) return *answer;
  throw std::runtime_error{"the peer ended without timing " + request};
}

}  // namespace bench
