// Settings that an operator takes from an attribute, or from tensors that stand in for it.
#pragma once

#include "value.h"

namespace pl {

// Whole numbers. One that comes from a tensor without data is unknown.
struct Numbers {
  std::vector<Index> listed;
  std::vector<const Tensor*> tensors;

  bool is_given() const { return !listed.empty() || !tensors.empty(); }

  int read_list(std::vector<Index>& numbers) const {
    numbers.clear();
    return each(kLongestList, [&](Index number) { numbers.push_back(number); });
  }

  int read(Dims& numbers) const {
    numbers.rank = 0;
    return each(Dims::kCapacity, [&](Index number) { numbers.push(number); });
  }

  // As `read`, for numbers such as axes, without which a rule can say nothing.
  int read_known(Dims& numbers) const { return read(numbers) < 0 ? -1 : numbers.all_known() ? 0 : give_up(); }

  int read_one(Index& number) const {
    Dims numbers;
    if (read(numbers) < 0) return -1;
    if (numbers.rank != 1) return fail("expected one number; got {}", numbers);
    number = numbers[0];
    return 0;
  }

  Index read_axis(Index rank) const {
    Index axis = 0;
    return read_one(axis) < 0 ? -1 : axis_of(axis, rank);
  }

 private:
  static constexpr Index kLongestList = 1 << 24;

  template <class Add>
  int each(Index most, const Add& add) const {
    Index count = Index(listed.size());
    for (const Tensor* tensor : tensors) count = plus(count, tensor->size);
    if (!known(count)) return give_up();
    if (count > most) return fail("a list of {} numbers is over the limit of {}", count, most);
    for (Index number : listed) add(number);
    for (const Tensor* tensor : tensors) {
      for (Index at = 0; at < tensor->size; ++at) add(tensor->whole(at));
    }
    return 0;
  }
};

// One real number.
struct Number {
  double listed = 0;
  const Tensor* tensor = nullptr;

  bool is_known() const { return !tensor || tensor->has_items(); }

  int read(double& number) const {
    if (!is_known()) return give_up();
    if (tensor && tensor->size != 1) return fail("expected one number; got a tensor of shape {}", tensor->shape);
    number = tensor ? tensor->real(0) : listed;
    return 0;
  }
};

}  // namespace pl
