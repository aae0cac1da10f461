#include "base/parallel.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace huberfit {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

// State shared by the threads of one parallel_for call.
struct ThreadGroup {
  std::atomic<Index> next_task{0};
  std::atomic<bool> stopped{false};
  std::mutex mutex;
  std::condition_variable worker_finished;
  size_t finished_count = 0;
  std::exception_ptr first_error;

  template <class Function>
  void run_capturing_errors(Function function) {
    try {
      function();
    } catch (...) {
      if (!stopped.exchange(true)) first_error = std::current_exception();
    }
  }
};

struct ThreadState {
  void (*poll)() = nullptr;
  std::chrono::steady_clock::time_point next_poll;
  ThreadGroup* group = nullptr;
};
thread_local ThreadState thread_state;

}  // namespace

InterruptScope::InterruptScope(void (*poll)())
    : previous_poll_(std::exchange(thread_state.poll, poll)) {}
InterruptScope::~InterruptScope() { thread_state.poll = previous_poll_; }

void check_interrupt() {
  ThreadState& state = thread_state;
  if (state.group && state.group->stopped)
    throw std::runtime_error("parallel_for was cancelled because another task raised an error");
  if (!state.poll) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < state.next_poll) return;
  state.next_poll = now + kPollInterval;
  state.poll();
}

void parallel_for(Index count, int threads, const std::function<void(Index, int)>& body) {
  if (threads <= 1 || count <= 1 || thread_state.group) {
    for (Index task = 0; task < count; ++task) {
      check_interrupt();
      body(task, 0);
    }
    return;
  }

  ThreadGroup group;
  const auto run_tasks = [&](int worker) {
    thread_state.group = &group;
    group.run_capturing_errors([&] {
      for (Index task; (task = group.next_task++) < count;) {
        check_interrupt();
        body(task, worker);
      }
    });
    thread_state.group = nullptr;
  };
  std::vector<std::thread> workers;
  group.run_capturing_errors([&] {
    for (int worker = 1; worker < std::min<Index>(threads, count); ++worker) {
      workers.emplace_back([&, worker] {
        run_tasks(worker);
        const std::lock_guard lock(group.mutex);
        ++group.finished_count;
        group.worker_finished.notify_one();
      });
    }
  });
  run_tasks(0);

  // Only the calling thread receives signals, so it keeps polling until the workers finish.
  const auto wait_for_workers = [&] {
    std::unique_lock lock(group.mutex);
    return group.worker_finished.wait_for(lock, kPollInterval,
                                          [&] { return group.finished_count == workers.size(); });
  };
  while (!wait_for_workers()) group.run_capturing_errors(check_interrupt);
  for (std::thread& thread : workers) thread.join();
  if (group.first_error) std::rethrow_exception(group.first_error);
}

}  // namespace huberfit
