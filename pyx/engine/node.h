// What the layout of a plan needs to know of an operator.
#pragma once

#include "value.h"

namespace pl {

struct Node {
  void* owner = nullptr;
  // Every input, those whose items it reads while it executes, and its outputs.
  std::vector<Tensor*> arguments, data, results;
  Index scratch_floats = 0;
  float* scratch = nullptr;

  // For an image operator that can be in a chain, else null.
  Stage* stage = nullptr;
  // Its main input and its result, where they can be a ring of channels-last rows.
  Tensor *ring_input = nullptr, *ring_result = nullptr;
  // An input that `ring_result` may overwrite, since each item is read just before its place is written.
  Tensor* overwritable = nullptr;
  // It is a concat, which converts nothing: its result is narrow only if every input lies within it, stored alike.
  bool only_embeds = false;
};

}  // namespace pl
