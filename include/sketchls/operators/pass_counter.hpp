#pragma once

#include <utility>

namespace sketchls::detail {

/// While it exists, it counts the passes that this thread makes over either of two operators, for `Attempt::passes`.
/// Operators are immutable and shared among threads, so they cannot hold the count themselves.
class PassCounter {
 public:
  PassCounter(const void* first_operator, const void* second_operator)
      : first_operator_(first_operator), second_operator_(second_operator), outer_(std::exchange(innermost, this)) {}
  PassCounter(const PassCounter&) = delete;
  PassCounter& operator=(const PassCounter&) = delete;
  ~PassCounter() { innermost = outer_; }

  static void record_pass(const void* A) {
    if (innermost != nullptr && (A == innermost->first_operator_ || A == innermost->second_operator_))
      ++innermost->count_;
  }

  /// Resets the innermost counter and returns its count, for an attempt that ends while the counter lives.
  static int take_count() { return innermost != nullptr ? std::exchange(innermost->count_, 0) : 0; }

  [[nodiscard]] int get_count() const { return count_; }

 private:
  static inline constinit thread_local PassCounter* innermost = nullptr;

  const void* first_operator_;
  const void* second_operator_;
  PassCounter* outer_;
  int count_ = 0;
};

}  // namespace sketchls::detail
