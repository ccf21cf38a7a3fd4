#ifndef TVM_CUDNN_SUPPORT_BOUNDED_CACHE_H_
#define TVM_CUDNN_SUPPORT_BOUNDED_CACHE_H_

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tvm_cudnn {

/// A map for many threads. When it is full, the oldest entry that has not been found since its
/// last turn goes. Values are destroyed outside the lock, since that may be slow.
template <typename Value>
class BoundedCache {
 public:
  /// Null if there is none.
  std::shared_ptr<Value> Find(std::string_view key) {
    const std::shared_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    found->second->found.store(true, std::memory_order_relaxed);
    return found->second->value;
  }

  /// Returns the value in the cache, which is another if the key had one. It stays for now
  /// even if `capacity` is 0.
  std::shared_ptr<Value> Add(std::string_view key, std::shared_ptr<Value> value, size_t capacity) {
    std::list<Entry> evicted;
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) return found->second->value;
    while (!entries_.empty() && entries_.size() >= capacity) {
      const bool stays = entries_.front().found.exchange(false, std::memory_order_relaxed);
      if (!stays) index_.erase(entries_.front().key);
      std::list<Entry>& target = stays ? entries_ : evicted;
      target.splice(target.end(), entries_, entries_.begin());
    }
    Entry& entry = entries_.emplace_back();
    entry.key = key;
    entry.value = std::move(value);
    index_.emplace(entry.key, &entry);
    return entry.value;
  }

  /// Does nothing if the key has no value.
  void Replace(std::string_view key, std::shared_ptr<Value> value) {
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      found->second->value.swap(value);
    }
  }

  void Clear() {
    std::list<Entry> evicted;
    const std::lock_guard lock(mutex_);
    index_.clear();
    evicted.swap(entries_);
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<Value> value;
    std::atomic<bool> found{false};
  };

  std::shared_mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, Entry*> index_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_BOUNDED_CACHE_H_
