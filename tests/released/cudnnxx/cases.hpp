#pragma once

// The few lines of a test runner that these programs need, so that they depend on nothing but cudnnxx.

#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>

#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

inline void expect(bool condition, cx::Location where = cx::Location::current()) {
  if (!condition) throw std::logic_error{"wrong at line " + std::to_string(where.line())};
}

/// Runs each case as it is given, and prints TAP.
class Cases {
 public:
  void anywhere(const char* name, const std::function<void()>& body) {
    try {
      body();
      std::printf("ok %d %s\n", ++count_, name);
    } catch (const std::exception& error) {
      failed_ = true;
      std::printf("not ok %d %s\n", ++count_, name);
      std::fprintf(stderr, "%s: %s\n", name, error.what());
    }
  }

  /// The body gets a handle on a stream of its own.
  void on_gpu(const char* name, const std::function<void(cx::HandleView)>& body) {
    if (cx::Device::count() == 0) {
      std::printf("ok %d %s # SKIP no GPU\n", ++count_, name);
      return;
    }
    anywhere(name, [&] {
      const cx::Stream stream;
      const cx::Handle handle{stream};
      body(handle);
      stream.synchronize();
    });
  }

  /// The program's exit status.
  [[nodiscard]] int finish() const {
    std::printf("1..%d\n", count_);
    return failed_ ? 1 : 0;
  }

 private:
  int count_ = 0;
  bool failed_ = false;
};
