// The program is linked with --wrap for malloc, calloc, realloc and free. That redirects the calls in its own object
// files and leaves those of shared libraries alone: the OpenMP runtime exits if one of its own allocations fails.

#include "allocation/fault_injector.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <unordered_map>
#include <utility>

#include <malloc.h>

extern "C" void __real_free(void* block);

namespace allocation {
namespace {

/// The blocks of one trial. A freed block is overwritten with NaNs and retained until the end, so that its address is
/// not reused and a read of it corrupts the result.
class Heap {
 public:
  Heap(long failing_index, Trial& trial) : remaining_(failing_index), trial_(trial) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  ~Heap() {
    for (const auto& [block, is_live] : blocks_) {
      if (is_live) {
        ++trial_.leak_count;
      } else {
        __real_free(block);
      }
    }
  }

  void* allocate(std::size_t bytes, std::size_t alignment);

  void release(void* block) {
    const auto entry = blocks_.find(block);
    if (entry == blocks_.end()) return __real_free(block);
    if (!std::exchange(entry->second, false)) ++trial_.double_free_count;
    std::memset(block, 0xff, malloc_usable_size(block));
  }

 private:
  long remaining_;
  Trial& trial_;
  std::unordered_map<void*, bool> blocks_;
};

std::atomic<Heap*> active_heap = nullptr;
std::mutex heap_mutex;
thread_local bool is_inside_heap = false;  // the allocations of `Heap` itself are not tracked

/// Calls `action` with the active heap, locked. Returns false if there is none.
bool try_with_heap(sketchls::detail::FunctionRef<void(Heap&)> action) {
  Heap* const heap = active_heap;
  if (heap == nullptr || is_inside_heap) return false;
  const std::scoped_lock lock(heap_mutex);
  is_inside_heap = true;
  action(*heap);
  is_inside_heap = false;
  return true;
}

void* allocate_untracked(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, std::max<std::size_t>(bytes, 1)) == 0 ? block : nullptr;
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) {
  if (remaining_-- == 0) {
    trial_.was_injected = true;
    return nullptr;
  }
  void* const block = allocate_untracked(bytes, alignment);
  blocks_[block] = true;
  return block;
}

void* allocate_block(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t)) {
  void* block = nullptr;
  if (try_with_heap([&](Heap& heap) { block = heap.allocate(bytes, alignment); })) return block;
  return allocate_untracked(bytes, alignment);
}

void free_block(void* block) {
  if (!try_with_heap([&](Heap& heap) { heap.release(block); })) __real_free(block);
}

void* throw_if_null(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

Trial run_with_failure(long failing_index, sketchls::detail::FunctionRef<void()> call) {
  Trial trial;
  {
    Heap heap(failing_index, trial);
    active_heap = &heap;
    try {
      call();
    } catch (const std::bad_alloc&) {
      trial.threw_bad_alloc = true;
    } catch (...) {
      active_heap = nullptr;
      throw;
    }
    active_heap = nullptr;
  }
  return trial;
}

}  // namespace allocation

using allocation::allocate_block, allocation::free_block, allocation::throw_if_null;

extern "C" void* __wrap_malloc(std::size_t bytes) { return allocate_block(bytes); }
extern "C" void __wrap_free(void* block) { free_block(block); }

extern "C" void* __wrap_calloc(std::size_t count, std::size_t size) {
  void* const block = allocate_block(count * size);
  return block != nullptr ? std::memset(block, 0, count * size) : nullptr;
}

extern "C" void* __wrap_realloc(void* old_block, std::size_t bytes) {
  if (bytes == 0) {  // as in glibc, which cannot fail here
    free_block(old_block);
    return nullptr;
  }
  void* const block = allocate_block(bytes);
  if (block != nullptr && old_block != nullptr) {
    std::memcpy(block, old_block, std::min(bytes, malloc_usable_size(old_block)));
    free_block(old_block);
  }
  return block;
}

// The array and nothrow forms of the standard library call these.
void* operator new(std::size_t bytes) { return throw_if_null(allocate_block(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return throw_if_null(allocate_block(bytes, std::max(std::to_underlying(alignment), sizeof(void*))));
}
void operator delete(void* block) noexcept { free_block(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { free_block(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { free_block(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { free_block(block); }
