#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <iomanip>
#include <iostream>
#include <thread>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/op_parser.h"
#include "common/shape.h"
#include "common/status.h"
#include "common/uuid.h"

namespace opwell::cli {
namespace {

using Json = nlohmann::ordered_json;

const char* TypeName(const AttrSchema& attr) {
  constexpr std::array kNames = {"bool", "int", "float", "choice", "ints"};
  const auto index = static_cast<size_t>(attr.type);
  return index < kNames.size() ? kNames[index] : "unknown";
}

Json ToJson(const AttrValue& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json ToJson(const OutputSchema& output) {
  Json json = {{"name", output.name}, {"doc", output.doc}};
  for (const DTypeRule& rule : output.dtype) {
    Json& entry = json["dtype"].emplace_back(Json{{"dtype", rule.dtype}});
    for (const auto& [name, value] : rule.when) entry["when"][name] = ToJson(value);
  }
  if (!output.shape.empty()) json.update({{"shape", output.shape}, {"axes", output.axes}});
  if (!output.continues_from.empty()) json["continues_from"] = output.continues_from;
  return json;
}

Json ToJson(const OpSchema& op) {
  Json json = {{"name", op.name}, {"doc", op.doc}, {"input_axes", op.input_axes}};
  for (const char* list : {"dtypes", "args", "attrs", "outputs"}) json[list] = Json::array();
  if (op.moves_pixels) json["moves_pixels"] = true;
  if (!op.unavailable.empty()) json["unavailable"] = op.unavailable;
  for (const DType dtype : op.dtypes) json["dtypes"].push_back(NameOf(dtype));
  for (const ArgSchema& arg : op.args) {
    Json& entry =
        json["args"].emplace_back(Json{{"name", arg.name},
                                       {"doc", arg.doc},
                                       {"kind", arg.kind == ArgKind::kData ? "data" : "parameter"},
                                       {"shape", arg.shape}});
    if (!arg.default_value.empty()) entry["default"] = arg.default_value;
    if (arg.integer) entry["integer"] = true;
  }
  for (const AttrSchema& attr : op.attrs) {
    Json& entry = json["attrs"].emplace_back(
        Json{{"name", attr.name}, {"doc", attr.doc}, {"type", TypeName(attr)}});
    if (attr.type == AttrType::kChoice) entry["choices"] = attr.choices;
    if (attr.type == AttrType::kInts) entry["length"] = attr.length;
    if (attr.default_value) entry["default"] = ToJson(*attr.default_value);
  }
  for (const OutputSchema& output : op.outputs) json["outputs"].push_back(ToJson(output));
  return json;
}

std::string FirstSentence(const std::string& text) {
  const size_t stop = text.find(". ");
  return stop == std::string::npos ? text : text.substr(0, stop + 1);
}

void PrintEntry(const std::string& name, const std::string& form, const std::string& doc) {
  std::cout << "  " << name << ": " << form << "\n      " << doc << '\n';
}

void PrintInFull(const OpSchema& op) {
  std::cout << op.name << ": " << op.doc << "\n\n";
  if (!op.unavailable.empty()) std::cout << "Unavailable: " << op.unavailable << "\n\n";
  PrintEntry(
      "input",
      op.input_axes.empty() ? "any shape" : Text('[', Listed(op.input_axes, std::identity()), ']'),
      Listed(op.dtypes, std::identity()));
  for (const ArgSchema& arg : op.args) {
    std::string form = arg.shape.empty() ? "a number" : "shape " + ShapeText(arg.shape);
    form += ", per item or shared by all items";
    if (!arg.default_value.empty())
      form += "; default " + Listed(arg.default_value, std::identity());
    PrintEntry(arg.name, form, arg.doc);
  }
  for (const AttrSchema& attr : op.attrs) {
    std::string form = TypeName(attr);
    if (attr.type == AttrType::kChoice) form = Listed(attr.choices, std::identity());
    if (attr.type == AttrType::kInts) {
      form = attr.length > 1 ? Text(attr.length, " integers")
                             : (attr.length == 1 ? "int" : "integers");
    }
    if (attr.default_value && attr.default_value != AttrValue(Shape())) {
      form += "; default " + AttrText(*attr.default_value);
    }
    PrintEntry(attr.name, form, attr.doc);
  }
  for (const OutputSchema& output : op.outputs) {
    const std::string axes = Listed(output.axes, std::identity());
    PrintEntry(output.name, output.shape.empty() ? "output" : "output [" + axes + "]", output.doc);
  }
}

void Print(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace

absl::Status PrintOps(const Client& client, const std::string& name, bool json) {
  OPWELL_ASSIGN_OR_RETURN(const std::vector<OpSchema> ops, client.ListOps());
  if (!name.empty()) {
    OPWELL_ASSIGN_OR_RETURN(const OpSchema* op, FindSchema(ops, name));
    json ? Print(ToJson(*op)) : PrintInFull(*op);
  } else if (json) {
    Json list = Json::array();
    for (const OpSchema& op : ops) list.push_back(ToJson(op));
    Print(list);
  } else {
    size_t width = 0;
    for (const OpSchema& op : ops) width = std::max(width, op.name.size());
    for (const OpSchema& op : ops) {
      std::cout << std::left << std::setw(static_cast<int>(width) + 2) << op.name
                << (op.unavailable.empty() ? "" : "(unavailable) ") << FirstSentence(op.doc)
                << '\n';
    }
  }
  return absl::OkStatus();
}

absl::Status PrintInfo(const Client& client, bool json) {
  OPWELL_ASSIGN_OR_RETURN(const DaemonInfo info, client.GetInfo());
  if (json) {
    Json devices = Json::array();
    for (const DeviceSummary& device : info.devices) {
      devices.push_back({{"name", device.name},
                         {"model", device.model},
                         {"lanes", device.lanes},
                         {"memory_bytes", device.memory_bytes},
                         {"batches", device.batches},
                         {"items", device.items},
                         {"used_memory_bytes", device.used_memory_bytes},
                         {"uuid", UuidText(device.uuid)},
                         {"region_bytes", device.region_bytes},
                         {"region_limit_bytes", device.region_limit_bytes}});
    }
    Print({{"address", client.address()},
           {"version", info.version},
           {"devices", devices},
           {"warnings", info.warnings},
           {"queue_bytes", info.queue_bytes},
           {"queue_limit_bytes", info.queue_limit_bytes},
           {"shared_memory_bytes", info.shared_memory_bytes},
           {"shared_memory_limit_bytes", info.shared_memory_limit_bytes},
           {"connections", info.connections},
           {"requests", info.requests},
           {"errors", info.errors},
           {"queue_nanoseconds", info.queue_nanoseconds},
           {"host_stage_nanoseconds", info.host_stage_nanoseconds},
           {"run_nanoseconds", info.run_nanoseconds},
           {"idle_nanoseconds", info.idle_nanoseconds},
           {"shared_bytes", info.shared_bytes},
           {"inline_bytes", info.inline_bytes}});
    return absl::OkStatus();
  }
  std::cout << "opwelld " << info.version << " at " << client.address() << '\n';
  for (const DeviceSummary& device : info.devices) {
    std::cout << "device " << device.name << " (" << device.model << "): " << device.lanes
              << " lanes, " << BytesText(device.memory_bytes) << ", " << device.items
              << " items in " << device.batches << " batches\n";
    if (device.uuid.empty()) continue;
    std::cout << "  GPU " << UuidText(device.uuid)
              << ", shared with clients: " << BytesText(device.region_bytes) << " of "
              << BytesText(device.region_limit_bytes) << '\n';
  }
  for (const std::string& warning : info.warnings) std::cout << "warning: " << warning << '\n';
  std::cout << "queue: " << BytesText(info.queue_bytes) << " of "
            << BytesText(info.queue_limit_bytes)
            << "\nshared memory: " << BytesText(info.shared_memory_bytes) << " of "
            << BytesText(info.shared_memory_limit_bytes) << '\n';
  return absl::OkStatus();
}

absl::Status AwaitHealth(const Client& client, bool liveness, double wait_seconds) {
  const auto stop = std::chrono::steady_clock::now() + Seconds(wait_seconds);
  while (true) {
    absl::Status health = liveness ? client.CheckLiveness() : client.CheckHealth();
    if (health.ok() || absl::IsUnauthenticated(health) || std::chrono::steady_clock::now() >= stop)
      return health;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

absl::Status PrintHealth(const Client& client, bool liveness, double wait_seconds, bool json) {
  absl::Status health = AwaitHealth(client, liveness, wait_seconds);
  if (json) {
    Print({{"address", client.address()}, {"serving", health.ok()}});
  } else if (health.ok()) {
    std::cout << "serving\n";
  }
  return health;
}

}  // namespace opwell::cli
