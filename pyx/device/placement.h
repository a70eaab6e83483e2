// Which of a plan's operators run on the device: the choice, along their order, that is expected to take the least
// time.
#pragma once

#include <algorithm>
#include <cmath>

#include "device.h"
#include "engine/node.h"

namespace pl::gpu {

struct Work {
  Node* node;
  void* lowering;
  // Negative if it has no kernel.
  int launches;
  double flops;
  bool on_device = false;
  // For each side that it could run on, whether the best way there has the one before on the device.
  bool follows_device[2] = {};
};

// Times are in seconds. Only their proportions matter, and those are much the same from one machine to the next.
class Placement {
 public:
  Index lanes = 4, threads = 1;
  double device_flops_per_second = 1;

  // Returns whether the device gets any of it.
  bool choose(std::vector<Work>& works) const {
    double best[2] = {0, 0};
    for (Work& work : works) {
      const double crossing = copy_seconds(computed_inputs(*work.node));
      const double own[2] = {host_seconds(work), work.launches < 0 ? INFINITY : device_seconds(work)};
      const double before[2] = {best[0], best[1]};
      for (int side : {0, 1}) {
        const bool crosses = before[!side] + crossing < before[side];
        best[side] = own[side] + (crosses ? before[!side] + crossing : before[side]);
        work.follows_device[side] = side != crosses;
      }
    }
    bool side = best[1] < best[0], any = false;
    for (auto work = works.rbegin(); work != works.rend(); ++work) {
      any |= work->on_device = side;
      side = work->follows_device[side];
    }
    return any;
  }

 private:
  static constexpr double kLaunch = 7.5e-6, kCopy = 25e-6, kCopiedBytesPerSecond = 8e9;
  static constexpr double kHostStep = 0.3e-6, kFlopsPerLaneAndSecond = 6e9, kHostBytesPerSecond = 40e9;
  // A thread helps only with at least this much work to itself. It counts for little, since it has to be woken.
  static constexpr double kThreadsShare = 25e-6, kWorthOfAThread = 0.3;
  static constexpr double kDeviceFlopsPerByte = 10;

  static double copy_seconds(double bytes) { return kCopy + bytes / kCopiedBytesPerSecond; }
  static double bytes_of(const Tensor* tensor) {
    return tensor->kind == kTensor ? tensor->size * tensor->item_size : 0;
  }

  static double computed_inputs(const Node& node) {
    double bytes = 0;
    for (const Tensor* tensor : node.data) bytes += tensor->given ? 0 : bytes_of(tensor);
    return bytes;
  }

  static double touched_bytes(const Node& node) {
    double written = 0, read = 0;
    for (const Tensor* tensor : node.results) written += bytes_of(tensor);
    for (const Tensor* tensor : node.arguments) read += bytes_of(tensor);
    return written + read;
  }

  // A lookup or a slice reads only a part of its input. A product reads all its weights, but does arithmetic on them.
  static double moved_bytes(const Work& work) {
    double written = 0;
    for (const Tensor* tensor : work.node->results) written += bytes_of(tensor);
    return std::min(touched_bytes(*work.node), 2 * (written + work.flops) + computed_inputs(*work.node));
  }

  // The input of the segment that `tensor` is, or is a view of. Null if it is computed.
  static const Tensor* source_of(const Tensor* tensor) {
    while (!tensor->given && tensor->base && !tensor->shares_pitch) tensor = tensor->base;
    return tensor->given ? tensor : nullptr;
  }

  double host_seconds(const Work& work) const {
    const double alone = work.flops / (lanes * kFlopsPerLaneAndSecond) + moved_bytes(work) / kHostBytesPerSecond;
    const double helpers = std::clamp(alone / kThreadsShare, 1.0, double(threads)) - 1;
    double seconds = kHostStep + alone / (1 + kWorthOfAThread * helpers);
    for (const Tensor* tensor : work.node->data) {
      const Tensor* source = source_of(tensor);
      if (source && source->is_only_on_device()) seconds += copy_seconds(bytes_of(source));
    }
    return seconds;
  }

  double device_seconds(const Work& work) const {
    const double busy = (work.flops + kDeviceFlopsPerByte * moved_bytes(work)) / device_flops_per_second;
    double seconds = std::max(work.launches * kLaunch, busy);
    for (const Tensor* tensor : work.node->data) {
      const Tensor* source = source_of(tensor);
      if (source && !source->has_remote()) seconds += copy_seconds(bytes_of(source));
    }
    // Most likely the host will read it.
    for (const Tensor* tensor : work.node->results) seconds += tensor->escapes ? copy_seconds(bytes_of(tensor)) : 0;
    return seconds;
  }
};

}  // namespace pl::gpu
