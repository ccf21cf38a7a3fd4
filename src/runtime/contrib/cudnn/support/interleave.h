#ifndef TVM_CUDNN_SUPPORT_INTERLEAVE_H_
#define TVM_CUDNN_SUPPORT_INTERLEAVE_H_

#include <map>
#include <type_traits>
#include <utility>
#include <vector>

namespace tvm_cudnn {

/// Each group's first item, then each one's second, and so on. An item that does not count keeps
/// its place before its group's next.
template <typename Item, typename GroupOf, typename Counts>
void Interleave(std::vector<Item>& items, const GroupOf& group_of, const Counts& counts) {
  std::map<std::invoke_result_t<GroupOf, const Item&>, int> turns;
  std::multimap<int, Item> by_turn;
  for (Item& item : items) {
    int& turn = turns[group_of(item)];
    const int own = counts(item) ? turn++ : turn;
    by_turn.emplace(own, std::move(item));
  }
  items.clear();
  for (auto& [turn, item] : by_turn) items.push_back(std::move(item));
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_INTERLEAVE_H_
