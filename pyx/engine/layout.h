// Where each tensor of a plan lies, and which of its operators run together as chains.
#pragma once

#include <utility>

#include "fences.h"
#include "node.h"
#include "offsets.h"
#include "stages.h"

namespace pl {

// Nodes [first, first + count): one alone, or a chain.
struct Task {
  int first, count, chain;
  Index scratch_floats, scratch_offset;
};

class Layout {
 public:
  // Every tensor that the operators give in a run, and the operators that have work to do.
  std::vector<Tensor*> computed;
  std::vector<Node*> nodes;

  std::vector<Task> tasks;
  std::vector<Chain> chains;
  Index arena_bytes = 0;

  // Follows each tensor to the one that owns its memory. `lanes` is the width of a vector, or 0 for dense floats.
  void find_roots(Index lanes) {
    for (Tensor* tensor : computed) {
      if (tensor->shares_pitch && (tensor->pitch_users < tensor->users || !tensor->size)) {
        tensor->base = nullptr, tensor->shares_pitch = false;
      }
    }
    if (lanes) choose_storage();
    for (Tensor* tensor : computed) {
      const bool is_image = tensor->kind == kTensor && tensor->shape.rank == 4;
      if (lanes && is_image && !tensor->base && tensor->pitch_users == tensor->users) pad(*tensor, lanes);
    }
    heap_.clear();
    for (Tensor* tensor : computed) {
      if (tensor->kind == kTensor) find_root(*tensor);
    }
  }

  void arrange(const Threads& threads, Index l2_bytes, bool saves_memory) {
    form_tasks(threads, l2_bytes, saves_memory);
    find_lifetimes();
    place_in_arena();
  }

  // Gives every tensor its address for one run.
  int allocate(char* arena) {
    for (Tensor* root : heap_) {
      if (root->allocate() < 0) return -1;
    }
    for (Tensor* tensor : computed) {
      if (const Tensor* root = tensor->root) {
        tensor->data = (root->given || root->on_heap ? root->data : arena + root->arena_offset) + tensor->root_offset;
      }
    }
    for (const Task& task : tasks) nodes[task.first]->scratch = reinterpret_cast<float*>(arena + task.scratch_offset);
    return 0;
  }

  void release() {
    for (Tensor* root : heap_) root->buffer.reset();
  }

  // Leaves open only the task's own tensors and scratch.
  void fence(const Task& task, char* arena) {
    forbid(arena, arena_bytes);
    allow(arena + task.scratch_offset, sizeof(float) * task.scratch_floats);
    each_arena_root(task, [&](Tensor& root) { allow(arena + root.arena_offset, extent(root)); });
  }

 private:
  static constexpr int kLongestChain = 8;

  // A tensor is stored narrow if it stays within the plan, and everything that touches it agrees.
  void choose_storage() {
    for (Tensor* tensor : computed) {
      const bool agreed = tensor->offered != kFloats && tensor->narrow_users == tensor->users && !tensor->escapes;
      if (agreed && tensor->size && tensor->pitch % kNarrowUnit == 0) tensor->storage = tensor->offered;
    }
    while (widen_mixed_concats()) {
    }
    for (Tensor* tensor : computed) {
      if (tensor->storage == kFloats) continue;
      tensor->offset = tensor->offset / tensor->item_size * item_bytes(tensor->storage);
      tensor->item_size = item_bytes(tensor->storage);
    }
    for (Node* node : nodes) {
      if (node->stage && node->ring_input) node->stage->in.storage = node->ring_input->storage;
      if (node->stage && node->ring_result) node->stage->out.storage = node->ring_result->storage;
    }
  }

  // Returns whether it changed anything, since a part of one concat may be the result of another.
  bool widen_mixed_concats() {
    bool changed = false;
    for (Node* node : nodes) {
      if (!node->only_embeds) continue;
      Tensor* whole = node->results[0];
      auto fits = [&](const Tensor* part) { return part->base == whole && part->storage == whole->storage; };
      if (std::all_of(node->data.begin(), node->data.end(), fits)) continue;
      for (Tensor* part : node->data) changed |= std::exchange(part->storage, kFloats) != kFloats;
      changed |= std::exchange(whole->storage, kFloats) != kFloats;
    }
    return changed;
  }

  // Starts each pixel on a whole vector, and keeps neighbours from competing for the same cache sets.
  static void pad(Tensor& image, Index lanes) {
    const Index channels = image.pitch;
    if (image.item_size != 4 || channels <= 16 || image.size <= 4 * channels || image.escapes) return;
    image.pitch = channels % 256 == 0 ? channels + 16 : round_up(channels, lanes);
  }

  // In bytes, with the padding between rows.
  static Index extent(const Tensor& tensor) {
    if (!tensor.size || !tensor.shape.rank) return tensor.item_size;
    return tensor.shape.product(0, -1) * tensor.pitch * tensor.item_size +
           (tensor.storage == kFloats ? 0 : kNarrowSlack);
  }

  void find_root(Tensor& tensor) {
    Tensor* root = &tensor;
    Index offset = 0;
    // A base that has been seen knows its root, which keeps a long trail of views from being walked again.
    for (; root->base && !root->root; root = root->base) offset += root->offset;
    if (root->base) offset += root->root_offset, root = root->root;
    tensor.root = root, tensor.root_offset = offset;
    const Tensor* whole = &tensor;
    while (whole->shares_pitch) whole = whole->base;
    tensor.pitch = whole->pitch;
    tensor.first_step = tensor.last_step = -1;
    if (tensor.escapes && !root->given && !root->on_heap) {
      root->on_heap = true;
      heap_.push_back(root);
    }
  }

  // Whether a node is the only reader of the one before, and can take its rows from a ring.
  bool follows(int index) const {
    const Tensor* link = nodes[index - 1]->ring_result;
    return link && nodes[index]->ring_input == link && link->users == 2 && !link->base && !link->on_heap;
  }

  void form_tasks(const Threads& threads, Index l2_bytes, bool saves_memory) {
    tasks.clear();
    chains.clear();
    for (int first = 0, end = int(nodes.size()); first < end; first += tasks.back().count) {
      Stage* stages[kLongestChain];
      int linked = 0;
      while (first + linked < end && linked < kLongestChain && nodes[first + linked]->stage &&
             (linked == 0 || follows(first + linked))) {
        stages[linked] = nodes[first + linked]->stage;
        ++linked;
      }
      const int count = linked > 1 ? Chain::best_length(stages, linked, threads, l2_bytes, saves_memory) : 1;
      Task task{first, count, -1, nodes[first]->scratch_floats, 0};
      if (count > 1) {
        task.chain = int(chains.size());
        chains.emplace_back().plan(stages, count, threads);
        task.scratch_floats = chains.back().scratch(threads);
        for (int index = first; index < first + count - 1; ++index) nodes[index]->ring_result->in_chain = true;
      }
      tasks.push_back(task);
    }
  }

  template <class Visit>
  void each_arena_root(const Task& task, const Visit& visit) {
    auto visit_root = [&](Tensor* tensor) {
      Tensor* root = tensor->given ? nullptr : tensor->root;
      if (root && !root->given && !root->on_heap && !root->in_chain) visit(*root);
    };
    for (int index = task.first; index < task.first + task.count; ++index) {
      for (Tensor* tensor : nodes[index]->data) visit_root(tensor);
      for (Tensor* tensor : nodes[index]->results) visit_root(tensor);
    }
  }

  void find_lifetimes() {
    for (int time = 0; time < int(tasks.size()); ++time) {
      each_arena_root(tasks[time], [&](Tensor& root) {
        if (root.first_step < 0) root.first_step = time;
        root.last_step = time;
      });
    }
  }

  // A step of -1 marks a tensor as dealt with, since a task may name it more than once.
  void place_in_arena() {
    offsets_.reset();
    for (int time = 0; time < int(tasks.size()); ++time) {
      Task& task = tasks[time];
      each_arena_root(task, [&](Tensor& root) {
        if (root.first_step != time) return;
        root.first_step = -1;
        if (!inherit_place(time, root)) root.arena_offset = offsets_.take(extent(root));
      });
      if (const Index bytes = sizeof(float) * task.scratch_floats) {
        task.scratch_offset = offsets_.take(bytes);
        offsets_.give_back(task.scratch_offset, bytes);
      }
      each_arena_root(task, [&](Tensor& root) {
        if (root.last_step != time) return;
        root.last_step = -1;
        offsets_.give_back(root.arena_offset, extent(root));
      });
    }
    arena_bytes = offsets_.peak;
  }

  // Gives `result` the place of an input that the task reads for the last time and may overwrite.
  bool inherit_place(int time, Tensor& result) {
    const Task& task = tasks[time];
    const Node& last = *nodes[task.first + task.count - 1];
    Tensor* spent = last.overwritable;
    if (!spent || last.ring_result != &result) return false;
    if (spent->given || spent->root != spent || spent->on_heap || spent->last_step != time) return false;
    int reads = 0;
    for (int index = task.first; index < task.first + task.count; ++index) {
      for (const Tensor* tensor : nodes[index]->data) reads += tensor->root == spent;
    }
    if (reads > 1 || spent->pitch != result.pitch || extent(*spent) != extent(result)) return false;
    spent->last_step = -1;
    result.arena_offset = spent->arena_offset;
    return true;
  }

  // The tensors that own memory outside the arena, since they or their views outlast the run.
  std::vector<Tensor*> heap_;
  Offsets offsets_;
};

}  // namespace pl
