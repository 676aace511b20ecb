#pragma once

#include <set>

#include "backends/libtorch/network/network.hpp"
#include "io/file_system.hpp"

namespace stint {

std::unique_ptr<Network> make_module_network(const NetworkRequest& request);
std::unique_ptr<Network> make_script_network(const NetworkRequest& request);
std::unique_ptr<Network> make_exported_network(const NetworkRequest& request);

std::string script_digest(const Path& path);

/// Applies `--freeze` and `--train-only`. Returns the modules with buffers that they have
/// frozen whole, such as batch norms, which are to run as in evaluation.
std::set<std::string> freeze_parameters(const std::vector<NetworkTensor>& tensors,
                                        const ModelConfig& config, Trial& findings);

/// "layer1.0" for "layer1.0.weight".
std::string module_of(const std::string& tensor);

/// Throws InputError unless a model with so many arguments fits the data and the loss.
void check_argument_count(const NetworkRequest& request, size_t least, size_t most);

/// For each of the data's first `fields`, its place among the arguments of `forward`: the one with
/// its name, or else the first that is left.
std::vector<size_t> match_arguments(const NetworkRequest& request,
                                    const std::vector<std::string>& names, size_t fields,
                                    Trial& findings);

[[noreturn]] void refuse_max_norm(const std::string& module);

/// Throws InputError for `--sync-bn` if there are batch norms that Stint cannot reach.
void refuse_synced_norms(const NetworkRequest& request, const std::vector<NetworkTensor>& tensors);

}  // namespace stint
