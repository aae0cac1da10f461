// Disjoint sets of indices, stored contiguously.
#pragma once

#include <vector>

#include "base/types.hpp"

namespace huberfit {

class Partition {
 public:
  Index size() const { return std::ssize(starts_) - 1; }
  Indices operator[](Index k) const {
    return {members_.data() + starts_[k], members_.data() + starts_[k + 1]};
  }

  void append(Indices members) {
    members_.insert(members_.end(), members.begin(), members.end());
    starts_.push_back(std::ssize(members_));
  }

 private:
  std::vector<Index> members_, starts_{0};
};

}  // namespace huberfit
