// Which of a plan's operators run on the device: the choice that is expected to take the least time, copies included.
#pragma once

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "engine/node.h"
#include "min_cut.h"

namespace pl::gpu {

// What a lowering knows of its operator's time, for one shape.
struct Estimate {
  // Negative if it has no kernel.
  int launches = -1;
  // Beyond what its flops and bytes suggest, in seconds: on one thread of the host, and on the device.
  double on_host = 0, on_device = 0;
};

struct Work {
  Node* node;
  void* lowering;
  // The inputs that the host reads wherever it runs. Null without a lowering.
  const std::vector<Tensor*>* host_inputs = nullptr;
  double flops;
  Estimate estimate;
  bool on_device = false;
};

// Times are in seconds. Only their proportions matter, and those are much the same from one machine to the next.
class Placement {
 public:
  Index lanes = 4, threads = 1;
  double device_flops_per_second = 1;

  // Says that a kernel outside the segment could go on with one of its results.
  void expect_kernel_after(const Tensor* result) { handed_to_kernels_.insert(result); }

  // Returns whether the device gets any of it. `computed` is every tensor that the segment gives.
  bool choose(std::vector<Work>& works, const std::vector<Tensor*>& computed) {
    const double gain = add_works(works);
    const bool is_light = gain < kWorthStaying;
    if (gain < kCopy && !reads_from_device(works)) return false;
    uses_.clear();
    for (int position = 0; position < int(works.size()); ++position) add_uses(works[position], position);
    for (const Tensor* tensor : computed) {
      if (tensor->escapes) add_result(tensor, is_light);
    }
    add_copies();
    cut_.solve();
    bool any = false;
    for (int position = 0; position < int(works.size()); ++position) {
      any |= works[position].on_device = !cut_.is_on_host(position);
    }
    return any;
  }

 private:
  static constexpr double kLaunch = 7.5e-6, kCopy = 25e-6, kCopiedBytesPerSecond = 8e9;
  static constexpr double kHostStep = 0.3e-6, kFlopsPerLaneAndSecond = 8e9, kHostBytesPerSecond = 40e9;
  // A thread helps only with at least this much work to itself. It counts for little, since it has to be woken.
  static constexpr double kThreadsShare = 25e-6, kWorthOfAThread = 0.3;
  static constexpr double kDeviceFlopsPerByte = 10;
  // A segment that gains less brings small results home, or a loop of small steps would never leave the device.
  static constexpr double kWorthStaying = 2 * kCopy, kSmallBytes = kCopy * kCopiedBytesPerSecond;

  // A work reads or writes the memory of `owner`. The user may also be one of the two sides.
  struct Use {
    const Tensor* owner;
    int user;
    bool operator<(const Use& other) const { return std::less<>()(owner, other.owner); }
  };
  static constexpr int kHost = -1, kDevice = -2;

  static double bytes_of(const Tensor* tensor) {
    return tensor->kind == kTensor ? tensor->size * tensor->item_size : 0;
  }

  // The layout has yet to find the roots.
  static const Tensor* owner_of(const Tensor* tensor) {
    while (!tensor->given && tensor->base && (!tensor->shares_pitch || tensor->pitch_users >= tensor->users)) {
      tensor = tensor->base;
    }
    return tensor;
  }

  // Returns what the device would save if copies were free.
  double add_works(const std::vector<Work>& works) {
    double gain = 0;
    cut_.clear();
    for (const Work& work : works) {
      const double saving = work.estimate.launches < 0 ? -MinCut::kNever : host_seconds(work) - device_seconds(work);
      cut_.add_vertex(saving);
      gain += std::max(saving, 0.0);
    }
    return gain;
  }

  static bool reads_from_device(const std::vector<Work>& works) {
    for (const Work& work : works) {
      for (const Tensor* tensor : work.node->data) {
        const Tensor* owner = owner_of(tensor);
        if (owner->given && owner->is_only_on_device()) return true;
      }
    }
    return false;
  }

  void add_uses(const Work& work, int position) {
    for (const Tensor* tensor : work.node->data) {
      const bool by_host = work.host_inputs && std::count(work.host_inputs->begin(), work.host_inputs->end(), tensor);
      add_use(tensor, by_host ? kHost : position);
    }
    for (const Tensor* tensor : work.node->results) add_use(tensor, position);
  }

  void add_use(const Tensor* tensor, int user) {
    const Tensor* owner = owner_of(tensor);
    const bool is_on_both_sides = owner->given && owner->has_remote() && !owner->is_only_on_device();
    if (!bytes_of(tensor) || is_on_both_sides) return;
    uses_.push_back({owner, user});
    if (owner->given) uses_.push_back({owner, owner->has_remote() ? kDevice : kHost});
  }

  void add_result(const Tensor* tensor, bool is_light) {
    if (!handed_to_kernels_.count(tensor) || (is_light && bytes_of(tensor) < kSmallBytes)) add_use(tensor, kHost);
  }

  // A tensor is copied once if it has users on both sides. So two vertices stand for it, with that cost between them:
  // any user on the device holds the first there, and any user on the host holds the second there.
  void add_copies() {
    std::sort(uses_.begin(), uses_.end());
    for (auto first = uses_.begin(); first != uses_.end();) {
      const auto last = std::find_if(first, uses_.end(), [&](const Use& use) { return use.owner != first->owner; });
      const auto held_by = [&](int side) {
        return std::any_of(first, last, [&](const Use& use) { return use.user == side; }) ? MinCut::kNever : 0;
      };
      const int on_device = cut_.add_vertex(held_by(kDevice)), on_host = cut_.add_vertex(-held_by(kHost));
      cut_.add_edge(on_device, on_host, kCopy + bytes_of(first->owner) / kCopiedBytesPerSecond);
      for (; first != last; ++first) {
        if (first->user < 0) continue;
        cut_.add_edge(first->user, on_device, MinCut::kNever);
        cut_.add_edge(on_host, first->user, MinCut::kNever);
      }
    }
  }

  // A lookup or a slice reads only a part of its input. A product reads all its weights, but does arithmetic on them.
  static double moved_bytes(const Work& work) {
    double written = 0, read = 0, computed = 0;
    for (const Tensor* tensor : work.node->results) written += bytes_of(tensor);
    for (const Tensor* tensor : work.node->arguments) read += bytes_of(tensor);
    for (const Tensor* tensor : work.node->data) computed += tensor->given ? 0 : bytes_of(tensor);
    return std::min(written + read, 2 * (written + work.flops) + computed);
  }

  double host_seconds(const Work& work) const {
    const double alone = work.flops / (lanes * kFlopsPerLaneAndSecond) + moved_bytes(work) / kHostBytesPerSecond;
    const double helpers = std::clamp(alone / kThreadsShare, 1.0, double(threads)) - 1;
    return kHostStep + alone / (1 + kWorthOfAThread * helpers) + work.estimate.on_host;
  }

  double device_seconds(const Work& work) const {
    const double busy = (work.flops + kDeviceFlopsPerByte * moved_bytes(work)) / device_flops_per_second;
    return std::max(work.estimate.launches * kLaunch, busy + work.estimate.on_device);
  }

  std::unordered_set<const Tensor*> handed_to_kernels_;
  std::vector<Use> uses_;
  MinCut cut_;
};

}  // namespace pl::gpu
