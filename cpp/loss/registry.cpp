// Losses by name.
#include <map>
#include <stdexcept>

#include "loss/shape.hpp"

namespace huberfit {
namespace {

std::map<std::string, LossFactory>& get_loss_factories() {
  static std::map<std::string, LossFactory> factories;
  return factories;
}

}  // namespace

bool add_loss(const std::string& name, LossFactory factory) {
  return get_loss_factories().emplace(name, factory).second;
}

std::unique_ptr<Loss> make_loss(const std::string& name, const std::vector<double>& constants) {
  const auto entry = get_loss_factories().find(name);
  if (entry == get_loss_factories().end())
    throw std::invalid_argument("unknown loss '" + name + "'");
  return entry->second(constants);
}

std::vector<std::string> get_loss_names() {
  std::vector<std::string> names;
  for (const auto& [name, factory] : get_loss_factories()) names.push_back(name);
  return names;
}

}  // namespace huberfit
