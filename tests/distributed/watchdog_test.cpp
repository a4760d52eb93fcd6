#include "distributed/watchdog.hpp"

#include <future>

#include "helpers.hpp"

TEST_CASE("a watchdog reports a failure, aborts a call that is stuck, and lets no other through") {
  std::atomic<bool> is_broken = false;
  std::string reported;
  std::promise<std::string> reported_at_abort;
  const std::shared_future<std::string> aborted = reported_at_abort.get_future();
  const ag::detail::Watchdog watchdog{{.poll = [&] { return std::string{is_broken ? "the link is down" : ""}; },
                                       .report = [&](const std::string& error) { reported = error; },
                                       .abort = [&] { reported_at_abort.set_value(reported); }}};
  int calls = 0;
  watchdog.guard([&] { ++calls; });
  const auto get_stuck = [&] {
    is_broken = true;
    aborted.wait();
  };
  CHECK_REFUSED(watchdog.guard(get_stuck), "the link is down");
  CHECK(aborted.get() == "the link is down");
  CHECK_REFUSED(watchdog.guard([&] { ++calls; }), "the link is down");
  CHECK(calls == 1);
}
