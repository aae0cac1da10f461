// Threads and cancellation for the whole core.
#pragma once

#include <functional>

#include "base/types.hpp"

namespace huberfit {

// Within its lifetime, check_interrupt() on this thread calls `poll` at most every 50 ms. `poll`
// throws to cancel.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;

 private:
  void (*previous_poll_)();
};

// Throws if the call was interrupted or a sibling task failed. Costs one clock reading; every loop
// that can run for 0.1 s calls it.
void check_interrupt();

// Runs body(task, worker) for each task below `count`, on at most `threads` threads with the
// caller as worker 0, and rethrows the first exception. Nested loops run serially. Threads are
// created per call, so fork() is safe. For reproducible results a task must not depend on `worker`,
// which only selects a workspace.
void parallel_for(Index count, int threads, const std::function<void(Index, int)>& body);

}  // namespace huberfit
