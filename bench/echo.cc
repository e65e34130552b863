// A bare gRPC echo, which is the limit for sending tensors in messages. The server returns each
// message unread. A caller sends slices of an array zero-copy, and copies the replies into another.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "common/process.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr char kUsage[] =
    "usage: opwell_echo serve ADDRESS THREADS\n"
    "       opwell_echo call ADDRESS CALLERS CONNECTIONS BYTES MESSAGES IN_FLIGHT WARMUP SECONDS\n"
    "The server prints its port, and runs until its standard input closes. Each caller has\n"
    "CONNECTIONS, and sends BYTES again and again as MESSAGES messages, IN_FLIGHT at a time.\n"
    "The result is in bytes per second, each way.\n";

// It deletes itself.
class Echo {
 public:
  Echo(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue)
      : service_(service), queue_(queue) {
    service.RequestCall(&context_, &stream_, &queue, &queue, this);
  }

  void Advance(bool ok) {
    const int stage = stage_++;
    if (!ok || stage == 2) {
      delete this;
    } else if (stage == 0) {
      new Echo(service_, queue_);
      stream_.Read(&message_, this);
    } else {
      stream_.WriteAndFinish(message_, {}, grpc::Status::OK, this);
    }
  }

 private:
  grpc::AsyncGenericService& service_;
  grpc::ServerCompletionQueue& queue_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer message_;
  int stage_ = 0;
};

[[noreturn]] void Serve(const std::string& address, int threads) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) std::_Exit(EXIT_FAILURE);
  for (int i = 0; i < threads; ++i) {
    std::thread([&] {
      new Echo(service, *queue);
      void* tag = nullptr;
      for (bool ok = false; queue->Next(&tag, &ok);) static_cast<Echo*>(tag)->Advance(ok);
    }).detach();
  }
  std::cout << port << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  std::_Exit(EXIT_SUCCESS);
}

struct Load {
  std::string address;
  int callers, connections;
  int64_t bytes;
  int messages, in_flight;
  std::chrono::duration<double> warmup, duration;
};

class Caller {
 public:
  explicit Caller(const Load& load) : load_(load), sent_(load.bytes), received_(load.bytes) {
    for (size_t i = 0; i < sent_.size(); ++i) sent_[i] = static_cast<uint8_t>(i ^ i >> 12);
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    for (int i = 0; i < load.connections; ++i) {
      stubs_.emplace_back(
          grpc::CreateCustomChannel(load.address, grpc::InsecureChannelCredentials(), arguments));
    }
  }

  void EchoAll() {
    std::list<Flight> flights;
    for (int started = 0, done = 0; done < load_.messages; ++done) {
      for (; started < std::min(done + load_.in_flight, load_.messages); ++started) {
        Start(started, flights.emplace_back());
      }
      void* tag = nullptr;
      bool ok = false;
      queue_.Next(&tag, &ok);
      Receive(*static_cast<Flight*>(tag));
    }
  }

  bool is_right() const { return sent_ == received_; }

 private:
  struct Flight {
    int64_t offset = 0;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  void Start(int message, Flight& flight) {
    flight.offset = load_.bytes * message / load_.messages;
    const int64_t end = load_.bytes * (message + 1) / load_.messages;
    const grpc::Slice slice(&sent_[flight.offset], end - flight.offset, grpc::Slice::STATIC_SLICE);
    flight.reader = stubs_[message % stubs_.size()].PrepareUnaryCall(&flight.context, "/echo",
                                                                     {&slice, 1}, &queue_);
    flight.reader->StartCall();
    flight.reader->Finish(&flight.reply, &flight.status, &flight);
  }

  void Receive(Flight& flight) {
    std::vector<grpc::Slice> slices;
    if (!flight.status.ok() || !flight.reply.Dump(&slices).ok()) {
      std::cerr << "opwell_echo: " << flight.status.error_message() << '\n';
      std::_Exit(EXIT_FAILURE);
    }
    flight.reply.Clear();
    uint8_t* end = &received_[flight.offset];
    for (const grpc::Slice& slice : slices) end = std::copy(slice.begin(), slice.end(), end);
  }

  const Load& load_;
  std::vector<uint8_t> sent_, received_;
  std::vector<grpc::GenericStub> stubs_;
  grpc::CompletionQueue queue_;
};

// Each caller is timed over whole batches, from the end of its warm-up.
[[noreturn]] void Call(const Load& load) {
  std::list<Caller> callers;
  for (int i = 0; i < load.callers; ++i) callers.emplace_back(load);
  const auto warm = Clock::now() + load.warmup, stop = warm + load.duration;
  std::atomic<double> rate = 0;
  std::vector<std::jthread> threads;
  threads.reserve(callers.size());
  for (Caller& caller : callers) {
    threads.emplace_back([&] {
      while (Clock::now() < warm) caller.EchoAll();
      const Clock::time_point begin = Clock::now();
      int64_t bytes = 0;
      for (; bytes == 0 || Clock::now() < stop; bytes += load.bytes) caller.EchoAll();
      rate +=
          static_cast<double>(bytes) / std::chrono::duration<double>(Clock::now() - begin).count();
    });
  }
  threads.clear();
  std::cout << rate << '\n' << std::flush;
  std::_Exit(std::ranges::all_of(callers, &Caller::is_right) ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace

int main(int argc, char** argv) {
  opwell::TuneProcessForGrpc();
  const auto count = [&](int index) {
    return std::max(static_cast<int>(std::strtol(argv[index], nullptr, 10)), 1);
  };
  const auto time = [&](int index) {
    return std::chrono::duration<double>(std::strtod(argv[index], nullptr));
  };
  if (argc == 4 && std::string_view(argv[1]) == "serve") Serve(argv[2], count(3));
  if (argc == 10 && std::string_view(argv[1]) == "call") {
    Call({argv[2], count(3), count(4), count(5), count(6), count(7), time(8), time(9)});
  }
  std::cerr << kUsage;
  return EXIT_FAILURE;
}
