// Raising Python's exceptions from code that runs without the GIL. Each function returns -1, for `except -1`.
#pragma once

#include <Python.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "dims.h"

namespace pl {

inline int raise_error(const char* class_name, const std::string& message) {
  const PyGILState_STATE state = PyGILState_Ensure();
  if (PyObject* errors = PyImport_ImportModule("paddle_lite_py.framework.errors")) {
    if (PyObject* error_class = PyObject_GetAttrString(errors, class_name)) {
      PyErr_SetString(error_class, message.c_str());
      Py_DECREF(error_class);
    }
    Py_DECREF(errors);
  }
  PyGILState_Release(state);
  return -1;
}

template <class Part>
std::string as_text(const Part& part) {
  if constexpr (std::is_integral_v<Part>) {
    return known(Index(part)) ? std::to_string(part) : "-1";
  } else if constexpr (std::is_floating_point_v<Part>) {
    char text[32];
    std::snprintf(text, sizeof text, "%g", double(part));
    return text;
  } else if constexpr (std::is_convertible_v<Part, const char*>) {
    return static_cast<const char*>(part);
  } else {
    std::string text;
    for (Index size : part) text += (text.empty() ? "" : ", ") + as_text(size);
    return "[" + text + "]";
  }
}

// Raises Error. Each {} in `format` takes the next part: a number, a C string, or a list of sizes.
template <class... Parts>
[[gnu::cold, gnu::noinline]] int fail(const char* format, const Parts&... parts) {
  std::string message;
  for (const std::string& text : std::vector<std::string>{as_text(parts)...}) {
    const char* gap = std::strstr(format, "{}");
    if (!gap) break;
    message.append(format, gap).append(text);
    format = gap + 2;
  }
  return raise_error("Error", message + format);
}

// For a rule that cannot go on without a value that only a run will give.
inline int give_up() { return raise_error("Unknowable", "it depends on a value that is not known yet"); }

// `axis` counted from the front. As in Paddle, a 0-d tensor accepts 0 and -1.
inline Index axis_of(Index axis, Index rank) {
  const Index span = std::max<Index>(rank, 1);
  if (!known(axis)) return give_up();
  if (axis < -span || axis >= span) return fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + span : axis;
}

}  // namespace pl
