#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <print>
#include <string>
#include <thread>
#include <utility>

#include <unistd.h>

namespace fit {

/// Displays "ACTIVITY (3 s)" on standard error until it is destroyed. Prints nothing during the first 500 ms, or if
/// standard error is not a terminal.
class StatusLine {
 public:
  explicit StatusLine(std::string activity) : activity_(std::move(activity)) {
    if (isatty(STDERR_FILENO) != 0) display_thread_ = std::thread([this] { run_display_loop(); });
  }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  ~StatusLine() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopped_ = true;
    }
    stop_signal_.notify_one();
    if (display_thread_.joinable()) display_thread_.join();
  }

  void set_activity(std::string activity) {
    const std::scoped_lock lock(mutex_);
    activity_ = std::move(activity);
  }

 private:
  void run_display_loop() {
    const auto start = std::chrono::steady_clock::now();
    bool has_printed = false;
    std::unique_lock lock(mutex_);
    while (!stop_signal_.wait_for(lock, std::chrono::milliseconds(500), [this] { return is_stopped_; })) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      std::print(stderr, "\r{} ({:.0f} s)\033[K", activity_, elapsed.count());
      has_printed = true;
    }
    if (has_printed) std::fputs("\r\033[K", stderr);
  }

  std::string activity_;
  bool is_stopped_ = false;
  std::mutex mutex_;
  std::condition_variable stop_signal_;
  std::thread display_thread_;
};

}  // namespace fit
