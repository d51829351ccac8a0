// Plays a consumer that reads by queue, whose commands exist only on a stream.
#pragma once

#include <string>

#include "tests/broker/host/wire_client.h"

namespace escrow::testing {

// On a stream of its own. It expects success.
inline v1::Reply AskOnStream(const std::string& address, const std::string& command) {
  v1::Broker::Stub stub(ChannelTo(address));
  PatientContext context;
  const auto stream = stub.Session(&context);
  stream->Write(FromText<v1::ClientFrame>("commands { " + command + " }"));
  v1::ServerFrame frame;
  for (bool is_open = true; is_open && frame.replies().empty();) is_open = stream->Read(&frame);
  context.TryCancel();
  const v1::Reply reply = frame.replies().empty() ? v1::Reply() : frame.replies(0);
  EXPECT_TRUE(!frame.replies().empty() && !reply.has_error())
      << command << ": " << reply.error().message();
  return reply;
}

}  // namespace escrow::testing
