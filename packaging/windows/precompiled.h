// The slowest headers that many sources share. None of them brings in windows.h and its macros.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <span>
