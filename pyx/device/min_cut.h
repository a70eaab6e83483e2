// The cheapest way to split a graph's vertices between the host and the device, found as a maximum flow.
#pragma once

#include <algorithm>
#include <vector>

namespace pl::gpu {

class MinCut {
 public:
  // More than any choice costs, and yet finite, so that it can be subtracted.
  static constexpr double kNever = 1e6;

  void clear() { vertices_.clear(), arcs_.clear(); }

  // `saving` is what the vertex costs on the host, less what it costs on the device.
  int add_vertex(double saving) {
    vertices_.push_back({saving});
    return int(vertices_.size()) - 1;
  }

  // `cost` is paid if `from` is on the device and `to` on the host.
  void add_edge(int from, int to, double cost) {
    add_arc(from, to, cost);
    add_arc(to, from, 0);
  }

  // Savings flow along the edges to the vertices that lack some. Those left short go to the host.
  void solve() {
    searches_ = 0;
    for (int vertex = 0; vertex < int(vertices_.size()); ++vertex) {
      while (vertices_[vertex].saving < 0 && !vertices_[vertex].on_host) {
        const int source = nearest_source(vertex);
        if (source != kNone) {
          push(source, vertex);
          continue;
        }
        for (int cut_off : reached_) vertices_[cut_off].on_host = true;
      }
    }
  }

  bool is_on_host(int vertex) const { return vertices_[vertex].on_host; }

 private:
  static constexpr int kNone = -1;

  struct Vertex {
    double saving;
    int first_incoming = kNone;
    // The latest search that reached it, and the arc that leads back to where that began.
    int search = 0, way_back = kNone;
    bool on_host = false;
  };

  // Arcs come in pairs of opposites.
  struct Arc {
    int from, to, next_incoming;
    double room;
  };

  Arc& opposite(int arc) { return arcs_[arc ^ 1]; }

  void add_arc(int from, int to, double room) {
    arcs_.push_back({from, to, vertices_[to].first_incoming, room});
    vertices_[to].first_incoming = int(arcs_.size()) - 1;
  }

  // Breadth first, so that most searches end within a few steps.
  int nearest_source(int sink) {
    vertices_[sink].search = ++searches_;
    reached_.assign(1, sink);
    for (size_t next = 0; next < reached_.size(); ++next) {
      for (int arc = vertices_[reached_[next]].first_incoming; arc != kNone; arc = arcs_[arc].next_incoming) {
        Vertex& from = vertices_[arcs_[arc].from];
        if (!(arcs_[arc].room > 0) || from.search == searches_ || from.on_host) continue;
        from.search = searches_, from.way_back = arc;
        if (from.saving > 0) return arcs_[arc].from;
        reached_.push_back(arcs_[arc].from);
      }
    }
    return kNone;
  }

  template <class Visit>
  void each_arc_between(int source, int sink, const Visit& visit) {
    for (int at = source; at != sink; at = arcs_[vertices_[at].way_back].to) visit(vertices_[at].way_back);
  }

  void push(int source, int sink) {
    double flow = std::min(vertices_[source].saving, -vertices_[sink].saving);
    each_arc_between(source, sink, [&](int arc) { flow = std::min(flow, arcs_[arc].room); });
    each_arc_between(source, sink, [&](int arc) { arcs_[arc].room -= flow, opposite(arc).room += flow; });
    vertices_[source].saving -= flow, vertices_[sink].saving += flow;
  }

  std::vector<Vertex> vertices_;
  std::vector<Arc> arcs_;
  std::vector<int> reached_;
  int searches_ = 0;
};

}  // namespace pl::gpu
