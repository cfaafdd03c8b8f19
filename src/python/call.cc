#include "python/call.h"

#include <cxxabi.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <string_view>
#include <thread>

struct ArrowSchema;
struct ArrowArray;

// Arrow's C stream interface, which is frozen.
struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

namespace calve::python {
namespace {

constexpr const char* capsule_name = "arrow_array_stream";
constexpr std::chrono::milliseconds signal_interval{50};

/// As the interpreter exits, it ends a daemon thread that wants the GIL by unwinding its stack, which would
/// abort the process here. Such a thread waits for the exit instead.
template <typename Action>
void unless_exiting(const Action& action) {
  try {
    action();
  } catch (const abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

class WithoutGil {
 public:
  explicit WithoutGil(PyThreadState*& state) : state_(state) { state_ = PyEval_SaveThread(); }
  ~WithoutGil() {
    unless_exiting([this] { PyEval_RestoreThread(state_); });
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState*& state_;
};

}  // namespace

struct Call::Request {
  const std::function<void()>* action = nullptr;
  bool done = false;
};

struct Call::Borrowed {
  Call* call = nullptr;
  ArrowArrayStream stream{};
  std::string error;

  static Borrowed& of(ArrowArrayStream* proxy) { return *static_cast<Borrowed*>(proxy->private_data); }

  int forward(const std::function<int()>& read) {
    int code = ECANCELED;
    error = "stopped on request";
    call->on_caller([&] {
      if (call->is_stopping()) return;
      unless_exiting([&] { code = read(); });
      if (code == 0) return;
      const char* text = stream.get_last_error(&stream);
      error = text != nullptr ? text : "the input's stream failed";
      // An exception in a generator crosses the C interface as text alone.
      if (!error.contains("KeyboardInterrupt")) return;
      call->attempt([] {
        PyErr_SetNone(PyExc_KeyboardInterrupt);
        throw nb::python_error();
      });
    });
    return code;
  }
};

Call::Call() = default;

Call::~Call() {
  if (inputs_.empty()) return;
  const WithoutGil released(thread_state_);  // The producer may wait for threads that need it.
  for (Borrowed& input : inputs_) {
    if (input.stream.release != nullptr) input.stream.release(&input.stream);
  }
}

Rows Call::borrow(nb::handle capsule) {
  Borrowed& input = inputs_.emplace_back(this);
  from_capsule(capsule).export_to(&input.stream);
  ArrowArrayStream proxy{
      .get_schema =
          [](ArrowArrayStream* self, ArrowSchema* out) {
            Borrowed& from = Borrowed::of(self);
            return from.forward([&] { return from.stream.get_schema(&from.stream, out); });
          },
      .get_next =
          [](ArrowArrayStream* self, ArrowArray* out) {
            Borrowed& from = Borrowed::of(self);
            return from.forward([&] { return from.stream.get_next(&from.stream, out); });
          },
      .get_last_error = [](ArrowArrayStream* self) { return Borrowed::of(self).error.c_str(); },
      .release = [](ArrowArrayStream* self) { self->release = nullptr; },
      .private_data = &input};
  return Rows(&proxy);
}

void Call::on_caller(const std::function<void()>& action) {
  Request request{&action};
  std::unique_lock lock(mutex_);
  requests_.push_back(&request);
  requested_.notify_one();
  answered_.wait(lock, [&] { return request.done; });
}

void Call::attempt(const std::function<void()>& action) {
  unless_exiting([this] { PyEval_RestoreThread(thread_state_); });
  try {
    try {
      unless_exiting(action);
    } catch (const nb::python_error&) {
      throw;
    } catch (const std::exception& failure) {
      PyErr_SetString(PyExc_RuntimeError, failure.what());
      throw nb::python_error();
    }
  } catch (nb::python_error& error) {
    if (!raised_) raised_.emplace(std::move(error));
    stopping_ = true;
  }
  thread_state_ = PyEval_SaveThread();
}

void Call::in_python(const std::function<void()>& action) {
  on_caller([&] { attempt(action); });
}

void Call::serve(const std::function<void()>& operation) {
  std::exception_ptr failure;
  bool is_unknown = false;
  {
    const WithoutGil released(thread_state_);
    bool ended = false;
    const std::jthread thread([&] {
      try {
        operation();
      } catch (const Error& error) {
        is_unknown = error.code() == ErrorCode::commit_unknown;
        failure = std::current_exception();
      } catch (const std::exception& error) {
        failure = std::make_exception_ptr(Error(ErrorCode::failed, error.what()));
      }
      const std::scoped_lock lock(mutex_);
      ended = true;
      requested_.notify_one();
    });
    auto next_check = std::chrono::steady_clock::now() + signal_interval;
    for (std::unique_lock lock(mutex_); !ended;) {
      requested_.wait_until(lock, next_check, [&] { return ended || !requests_.empty(); });
      Request* request = requests_.empty() ? nullptr : requests_.front();
      lock.unlock();
      if (std::chrono::steady_clock::now() >= next_check) {
        attempt([&] {
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
          if (stop_wanted_.is_valid() && nb::bool_(stop_wanted_())) stopping_ = true;
        });
        next_check = std::chrono::steady_clock::now() + signal_interval;
      }
      if (request != nullptr) (*request->action)();
      lock.lock();
      if (request == nullptr) continue;
      requests_.pop_front();
      request->done = true;
      answered_.notify_all();
    }
  }
  if (failure && (is_unknown || !raised_)) std::rethrow_exception(failure);
  if (!raised_) return;
  if (!failure)
    raised_->value().attr("add_note")("Calve's operation ended in good order: what it committed stays.");
  raised_->restore();
  throw nb::python_error();
}

nb::capsule to_capsule(Rows rows) {
  auto stream = std::make_unique<ArrowArrayStream>();
  std::move(rows).export_to(stream.get());
  return {stream.release(), capsule_name, [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> owned(static_cast<ArrowArrayStream*>(pointer));
            if (owned->release != nullptr) owned->release(owned.get());
          }};
}

Rows from_capsule(nb::handle capsule) {
  void* stream = PyCapsule_GetPointer(capsule.ptr(), capsule_name);
  if (stream == nullptr) throw nb::python_error();
  return Rows(static_cast<ArrowArrayStream*>(stream));
}

}  // namespace calve::python
