// What to use in the place of each request that is not served.
#include "broker/api/rocketmq/remoting/handlers/handlers.h"

namespace escrow::api::rocketmq::remoting {
namespace {

absl::string_view AdviceFor(std::int32_t code) {
  // clang-format off
  switch (code) {
    // queryMsgByKey, queryMsgById.
    case 12: case 33:
      return "use `escrowctl txn find`, `escrowctl txn show` or `escrowctl topic read`";
    case 18: case 513:
      return "use `escrowctl topic create`";
    case 21: case 22: case 23: case 32: case 224: case 304: case 305: case 321:
      return "use `escrowctl topic list`";
    case 215: case 216: case 316:
      return "use `escrowctl topic delete`";
    // updateSubGroup.
    case 200: case 225: case 353:
      return "use `escrowctl group create` and `escrowctl group set`";
    case 43: case 201: case 221: case 223: case 303: case 307: case 317: case 343: case 345: case 352:
      return "use `escrowctl group list` or `escrowctl group show`";
    case 207:
      return "use `escrowctl group delete`";
    case 209: case 210:
      return "use `escrowctl group pause` and `escrowctl group resume`";
    // cloneGroupOffset.
    case 314:
      return "use `escrowctl group seek`";
    // producerConnection.
    case 204: case 328:
      return "use `escrowctl producer list`";
    case 323:
      return "use `escrowctl txn check`";
    case 370:
      return "use `escrowctl recall` with the send result's transaction id";
    // Request and reply.
    case 324: case 325:
      return "send the reply to a topic of its own, as `escrowctl send` does";
    // Pop, and assignment by the broker.
    case 400: case 401: case 402: case 200050: case 200051: case 200053: case 200151:
      return "leave clientRebalance on, or use a gRPC client; `escrowctl receive` reads that way";
    // The settings of broker and name server.
    case 25: case 26: case 318: case 319:
      return "set escrow-broker's flags, and use `escrowctl status`";
    default:
      break;
  }
  // clang-format on
  if ((code >= 50 && code <= 54) || (code >= 3001 && code <= 3010)) {
    return "edit the broker's access file, for which `escrowctl key generate` makes keys";
  }
  if (code >= 901 && code <= 1018) return "use `escrowctl cluster status`";
  return "use `escrowctl status`, and see `escrowctl --help` for the other commands";
}

}  // namespace

v1::Error RefuseUnsupported(std::int32_t code) {
  return core::Refuse(v1::Error::UNSUPPORTED, "Escrow does not serve RocketMQ's request ", code,
                      "; ", AdviceFor(code));
}

}  // namespace escrow::api::rocketmq::remoting
