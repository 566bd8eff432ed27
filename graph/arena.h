// Memory that is handed out piece by piece and freed all at once.
#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <span>
#include <type_traits>

namespace hloom {

class Arena {
 public:
  template <typename T>
  std::span<T> Allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>, "the arena runs no destructors");
    if (count == 0) return {};
    T* items = std::pmr::polymorphic_allocator<T>(&memory_).allocate(count);
    std::uninitialized_default_construct_n(items, count);
    return {items, count};
  }

  template <typename T>
  std::span<T> Copy(std::span<const T> items) {
    const std::span<T> copy = Allocate<T>(items.size());
    std::ranges::copy(items, copy.begin());
    return copy;
  }

 private:
  std::pmr::monotonic_buffer_resource memory_{16384};
};

}  // namespace hloom
