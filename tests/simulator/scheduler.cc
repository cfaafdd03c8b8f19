#include "simulator/scheduler.h"

#include <cxxabi.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "base/bytes.h"
#include "base/system.h"
#include "base/text.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace calve::sim {
namespace {

constexpr std::size_t stack_bytes = 1 << 20;
constexpr std::int64_t start_ms = 1'800'000'000'000;
constexpr std::int64_t day_ms = 86'400'000;
constexpr std::int64_t never = INT64_MAX;

/// The Itanium ABI's record of a thread's exceptions in flight.
struct Exceptions {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

/// Fibers are used again, so that a thread costs no mapping.
struct Fiber {
  ucontext_t context{};
  const void* stack = nullptr;
  std::size_t stack_size = 0;
  Exceptions exceptions;
  std::move_only_function<void()> body;
  std::uint64_t number = 0;
  const void* waits_for = nullptr;
  std::int64_t wakes_at_ms = never;
  const std::int64_t* lag_ms = nullptr;
};

struct Scheduler {
  std::uint64_t seed = 0;
  Random order;
  Random entropy;
  std::int64_t now_ms = start_ms;
  std::uint64_t threads_started = 0;
  Fiber root;
  Fiber* running = &root;
  std::vector<Fiber*> ready;
  std::vector<Fiber*> waiting;
  std::vector<std::uint64_t> alive;
  std::vector<Fiber*> spare;
  std::vector<std::unique_ptr<Fiber>> all;
} scheduler;

[[noreturn]] void give_up(const char* why) {
  std::fprintf(stderr, "seed %llu: %s\n", static_cast<unsigned long long>(scheduler.seed), why);
  std::_Exit(1);
}

void note_arrival([[maybe_unused]] void* fake_stack) {
#ifdef __SANITIZE_ADDRESS__
  const void* stack = nullptr;
  std::size_t size = 0;
  __sanitizer_finish_switch_fiber(fake_stack, &stack, &size);
  if (scheduler.root.stack == nullptr)
    std::tie(scheduler.root.stack, scheduler.root.stack_size) = {stack, size};
#endif
}

void switch_to(Fiber& next) {
  Fiber& self = *std::exchange(scheduler.running, &next);
  if (&self == &next) return;
  auto& exceptions = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
  self.exceptions = std::exchange(exceptions, next.exceptions);
  void* fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&fake_stack, next.stack, next.stack_size);
#endif
  swapcontext(&self.context, &next.context);
  note_arrival(fake_stack);
}

template <typename Predicate>
void wake_if(Predicate is_due, std::size_t most = SIZE_MAX) {
  std::erase_if(scheduler.waiting, [&](Fiber* fiber) {
    if (most == 0 || !is_due(*fiber)) return false;
    --most;
    scheduler.ready.push_back(fiber);
    return true;
  });
}

void wake(const void* object, std::size_t most = SIZE_MAX) {
  wake_if([&](const Fiber& fiber) { return fiber.waits_for == object; }, most);
}

void run_another() {
  if (scheduler.ready.empty()) {
    scheduler.now_ms = std::ranges::min(scheduler.waiting, {}, &Fiber::wakes_at_ms)->wakes_at_ms;
    if (scheduler.now_ms == never) give_up("its threads wait for each other");
    if (scheduler.now_ms > start_ms + day_ms) give_up("it does not end");
    wake_if([](const Fiber& fiber) { return fiber.wakes_at_ms <= scheduler.now_ms; });
  }
  std::swap(scheduler.ready[scheduler.order.below(std::ssize(scheduler.ready))], scheduler.ready.back());
  Fiber& next = *scheduler.ready.back();
  scheduler.ready.pop_back();
  switch_to(next);
}

void wait_for(const void* object, std::int64_t until_ms = never) {
  scheduler.running->waits_for = object;
  scheduler.running->wakes_at_ms = std::max(until_ms, scheduler.now_ms);
  scheduler.waiting.push_back(scheduler.running);
  run_another();
}

/// What those wait for who join this thread.
const void* end_of(std::uint64_t number) {
  return reinterpret_cast<const void*>(number);  // NOLINT(performance-no-int-to-ptr): it is only compared
}

void serve() {
  note_arrival(nullptr);
  for (Fiber& self = *scheduler.running;; run_another()) {
    self.body();
    self.body = nullptr;
    std::erase(scheduler.alive, self.number);
    wake(end_of(self.number));
    scheduler.spare.push_back(&self);
  }
}

std::uint64_t start(std::move_only_function<void()> body) {
  if (scheduler.spare.empty()) {
    Fiber& fresh = *scheduler.all.emplace_back(std::make_unique<Fiber>());
    void* stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, 4096, PROT_NONE) != 0)
      give_up("there is no memory for a stack");
    getcontext(&fresh.context);
    fresh.stack = fresh.context.uc_stack.ss_sp = stack;
    fresh.stack_size = fresh.context.uc_stack.ss_size = stack_bytes;
    makecontext(&fresh.context, serve, 0);
    scheduler.spare.push_back(&fresh);
  }
  Fiber& fiber = *scheduler.ready.emplace_back(scheduler.spare.back());
  scheduler.spare.pop_back();
  fiber.body = std::move(body);
  fiber.lag_ms = scheduler.running->lag_ms;
  return fiber.number = scheduler.alive.emplace_back(++scheduler.threads_started);
}

void join(std::uint64_t number) {
  while (std::ranges::contains(scheduler.alive, number)) wait_for(end_of(number));
}

}  // namespace

void simulate(std::uint64_t seed, const std::function<void()>& main) {
  scheduler.seed = seed;
  scheduler.order = Random(~seed);
  scheduler.entropy = Random(scheduler.order.bits());
  scheduler.now_ms = start_ms;
  main();
  while (!scheduler.alive.empty()) join(scheduler.alive.back());
}

std::int64_t true_time_ms() { return scheduler.now_ms; }
void set_clock_lag(const std::int64_t* lag_ms) { scheduler.running->lag_ms = lag_ms; }

}  // namespace calve::sim

using calve::sim::scheduler;

// In place of base/system.cc.

std::int64_t calve::now_ms() {
  return scheduler.now_ms - (scheduler.running->lag_ms != nullptr ? *scheduler.running->lag_ms : 0);
}
std::int64_t calve::steady_ms() { return scheduler.now_ms; }
void calve::sleep_ms(std::int64_t duration_ms) { sim::wait_for(nullptr, scheduler.now_ms + duration_ms); }
std::uint64_t calve::random_bits() { return scheduler.entropy.bits(); }

std::string calve::random_uuid() {
  std::string bytes;
  append_little_endian(bytes, random_bits());
  append_little_endian(bytes, random_bits());
  std::string text = to_hex(bytes);
  for (const std::size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return text;
}

// In place of libstdc++'s own.

void std::thread::_M_start_thread(_State_ptr state, void (*)()) {
  _M_id = id(calve::sim::start([state = std::move(state)] { state->_M_run(); }));
}
void std::thread::join() { calve::sim::join(std::exchange(_M_id, id())._M_thread); }

void std::condition_variable::wait(unique_lock<mutex>& lock) {
  lock.unlock();
  calve::sim::wait_for(this);
  lock.lock();
}
void std::condition_variable::notify_one() noexcept { calve::sim::wake(this, 1); }
void std::condition_variable::notify_all() noexcept { calve::sim::wake(this); }

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  return time_point(milliseconds(scheduler.now_ms));
}

bool std::__atomic_futex_unsigned_base::_M_futex_wait_until_steady(unsigned* word, unsigned expected,
                                                                   bool has_deadline, chrono::seconds s,
                                                                   chrono::nanoseconds ns) {
  const auto deadline_ms = has_deadline ? chrono::ceil<chrono::milliseconds>(s + ns).count() : INT64_MAX;
  if (*word == expected) calve::sim::wait_for(word, deadline_ms);
  return scheduler.now_ms < deadline_ms;
}
bool std::__atomic_futex_unsigned_base::_M_futex_wait_until(unsigned* word, unsigned expected,
                                                            bool has_deadline, chrono::seconds s,
                                                            chrono::nanoseconds ns) {
  return _M_futex_wait_until_steady(word, expected, has_deadline, s, ns);
}
void std::__atomic_futex_unsigned_base::_M_futex_notify_all(unsigned* word) { calve::sim::wake(word); }

/// The linker's `--wrap` sends Calve's calls here. The holder may be a coroutine that waits for storage.
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {  // NOLINT(bugprone-reserved-identifier)
  while (pthread_mutex_trylock(mutex) != 0) calve::sleep_ms(1);
  return 0;
}
