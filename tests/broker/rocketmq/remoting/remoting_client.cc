#include "tests/broker/rocketmq/remoting/remoting_client.h"

#include <sys/socket.h>
#include <zlib.h>

namespace escrow::testing {
namespace {

std::string TakeBytes(std::string_view& rest, std::size_t size) {
  std::string taken(rest.substr(0, size));
  EXPECT_EQ(taken.size(), size);
  rest.remove_prefix(taken.size());
  return taken;
}

// Signed, as Java reads it.
std::int64_t TakeInt(std::string_view& rest, int bytes) {
  std::uint64_t value = 0;
  for (const char byte : TakeBytes(rest, bytes))
    value = value << 8 | static_cast<std::uint8_t>(byte);
  const int spare = 64 - (8 * bytes);
  return static_cast<std::int64_t>(value << spare) >> spare;
}

std::string TakeSized(std::string_view& rest, int bytes) {
  return TakeBytes(rest, TakeInt(rest, bytes));
}

std::string Sized(const std::string& text, int bytes) {
  return BigEndian(text.size(), bytes) + text;
}

}  // namespace

std::string BigEndian(std::uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text.push_back(static_cast<char>(value >> (8 * bytes)));
  return text;
}

std::string FrameOf(const std::string& header, const std::string& body, bool is_binary) {
  return Sized(BigEndian(is_binary ? 1 : 0, 1) + Sized(header, 3) + body, 4);
}

std::string PropertyText(const TextMap& properties) {
  std::string text;
  for (const auto& [name, value] : properties) absl::StrAppend(&text, name, "\1", value, "\2");
  return text;
}

std::vector<PulledRecord> RecordsOf(const Packet& packet) {
  std::vector<PulledRecord> records;
  for (std::string_view all = packet.body; !all.empty();) {
    const std::string bytes = TakeBytes(all, TakeInt(all, 4) - 4);
    std::string_view rest = bytes;
    PulledRecord& record = records.emplace_back();
    EXPECT_EQ(TakeBytes(rest, 4), "\xDA\xA3\x20\xA7");
    const std::int64_t checksum = TakeInt(rest, 4);
    TakeBytes(rest, /*the queue*/ 4);
    record.flag = TakeInt(rest, 4);
    record.offset = TakeInt(rest, 8);
    record.handle = TakeInt(rest, 8);
    record.system_flags = TakeInt(rest, 4);
    TakeBytes(rest, /*two times and hosts*/ 32);
    record.retries = TakeInt(rest, 4);
    TakeBytes(rest, 8);
    record.body = TakeSized(rest, 4);
    record.topic = TakeSized(rest, 1);
    const std::string properties = TakeSized(rest, 2);
    for (const absl::string_view pair : absl::StrSplit(properties, '\2')) {
      const Words parts = absl::StrSplit(pair, '\1', absl::SkipEmpty());
      EXPECT_EQ(parts.size(), 2) << pair;
      EXPECT_TRUE(record.properties.emplace(parts.at(0), parts.at(1)).second) << pair;
    }
    EXPECT_EQ(rest, "");
    const auto* body = reinterpret_cast<const Bytef*>(record.body.data());
    EXPECT_EQ(checksum, crc32_z(0, body, record.body.size()) & 0x7FFF'FFFF);
  }
  return records;
}

Packet SendOf(const std::string& id, const std::string& body, TextMap properties, TextMap fields) {
  properties.insert({{"UNIQ_KEY", id}, {"WAIT", "true"}});
  fields.insert({{"a", "writers"},
                 {"b", "orders"},
                 {"e", "0"},
                 {"f", "0"},
                 {"g", "1700000000000"},
                 {"i", PropertyText(properties)}});
  return {310, fields, body};
}

Packet HalfOf(const std::string& id, TextMap properties) {
  properties.insert({{"TRAN_MSG", "true"}, {"PGROUP", "writers"}});
  return SendOf(id, id, properties, {{"f", "4"}});
}

Packet DecisionOn(const Packet& half, bool commits) {
  const std::string handle = half.is_reply ? std::to_string(static_cast<std::int64_t>(std::stoull(
                                                 half.fields.at("msgId").substr(16), nullptr, 16)))
                                           : half.fields.at("commitLogOffset");
  return {.code = 37,
          .fields = {{"producerGroup", "writers"},
                     {"transactionId", half.fields.at("transactionId")},
                     {"commitLogOffset", handle},
                     {"commitOrRollback", commits ? "8" : "12"},
                     {"fromTransactionCheck", half.is_reply ? "false" : "true"}},
          .is_one_way = true};
}

Packet PullOf(std::int64_t offset, TextMap fields) {
  fields.insert({{"consumerGroup", "billing"},
                 {"topic", "orders"},
                 {"queueId", "0"},
                 {"queueOffset", std::to_string(offset)},
                 {"maxMsgNums", "4096"},
                 {"sysFlag", "4"},
                 {"subscription", "*"},
                 {"suspendTimeoutMillis", "60000"}});
  return {11, fields};
}

Packet OffsetQuery() {
  return {14, {{"consumerGroup", "billing"}, {"topic", "orders"}, {"queueId", "0"}}};
}

Packet RouteOf(const std::string& topic) { return {105, {{"topic", topic}}}; }

Packet HeartbeatOf(const std::string& client_id, const std::string& model) {
  return {
      34,
      {},
      absl::StrCat(
          R"({"clientID":")", client_id,
          R"(","producerDataSet":[{"groupName":"writers"}],"consumerDataSet":[{"groupName":"billing",)",
          R"("messageModel":")", model,
          R"(","subscriptionDataSet":[{"topic":"orders","subString":"*","subVersion":7}]}]})")};
}

RemotingClient::RemotingClient(const std::string& address, RemotingOptions options)
    : options_(std::move(options)), socket_(ConnectToLoopback(address)) {
  const timeval patience{.tv_sec = std::chrono::ceil<std::chrono::seconds>(kPatience).count()};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (!options_.uses_tls) return;
  std::signal(SIGPIPE, SIG_IGN);
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  tls_.reset(SSL_new(context.get()));
  if (const std::string& name = options_.certificate; !name.empty()) {
    SSL_use_certificate_file(tls_.get(), (name + ".pem").c_str(), SSL_FILETYPE_PEM);
    SSL_use_PrivateKey_file(tls_.get(), (name + ".key").c_str(), SSL_FILETYPE_PEM);
  }
  SSL_set_fd(tls_.get(), socket_.get());
  SSL_set_connect_state(tls_.get());
}

std::string RemotingClient::Encode(Packet request) {
  if (const std::string& key = options_.access_key; !key.empty()) {
    request.fields["AccessKey"] = key;
    std::string text;
    for (const auto& [name, value] : request.fields) text += value;
    const std::string secret = options_.secret.empty() ? SecretOf(key) : options_.secret;
    request.fields["Signature"] = absl::Base64Escape(
        absl::HexStringToBytes(HexHmac(EVP_sha1(), secret, text + request.body)));
  }
  const int flag = request.is_one_way ? 2 : 0;
  ++requests_;
  if (!options_.is_binary) {
    const nlohmann::json header = {{"code", request.code}, {"extFields", request.fields},
                                   {"flag", flag},         {"language", "JAVA"},
                                   {"opaque", requests_},  {"version", options_.version}};
    return FrameOf(header.dump(), request.body);
  }
  std::string fields;
  for (const auto& [name, value] : request.fields) fields += Sized(name, 2) + Sized(value, 4);
  return FrameOf(BigEndian(request.code, 2) + '\0' + BigEndian(options_.version, 2) +
                     BigEndian(requests_, 4) + BigEndian(flag, 4) + Sized("", 4) + Sized(fields, 4),
                 request.body, /*is_binary=*/true);
}

bool RemotingClient::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    errno = 0;
    const ssize_t size = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                              : ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

int RemotingClient::Post(const Packet& request) {
  Write(Encode(request));
  return requests_;
}

std::optional<std::string> RemotingClient::Read(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t got = 0; got < size;) {
    errno = 0;
    const ssize_t more = tls_ ? SSL_read(tls_.get(), &bytes[got], static_cast<int>(size - got))
                              : ::recv(socket_.get(), &bytes[got], size - got, 0);
    if (more < 0 && errno == EINTR) continue;
    has_timed_out_ = more < 0 && errno == EAGAIN;
    if (more <= 0) return std::nullopt;
    got += more;
  }
  return bytes;
}

std::optional<Packet> RemotingClient::ReadPacket() {
  const std::optional<std::string> length = Read(4);
  if (!length) return std::nullopt;
  std::string_view rest = *length;
  const std::optional<std::string> frame = Read(TakeInt(rest, 4));
  if (!frame) return std::nullopt;
  rest = *frame;
  Packet packet{.is_binary = TakeInt(rest, 1) == 1};
  const std::string header = TakeSized(rest, 3);
  packet.body = rest;
  if (!packet.is_binary) {
    const nlohmann::json json = nlohmann::json::parse(header);
    packet.code = json.at("code");
    packet.opaque = json.at("opaque");
    packet.is_reply = json.at("flag") == 1;
    packet.remark = json.value("remark", "");
    packet.fields = json.at("extFields").get<TextMap>();
    return packet;
  }
  rest = header;
  packet.code = static_cast<int>(TakeInt(rest, 2));
  TakeBytes(rest, 3);
  packet.opaque = static_cast<int>(TakeInt(rest, 4));
  packet.is_reply = TakeInt(rest, 4) == 1;
  packet.remark = TakeSized(rest, 4);
  const std::int64_t field_bytes = TakeInt(rest, 4);
  EXPECT_EQ(field_bytes, rest.size());
  while (!rest.empty()) {
    const std::string name = TakeSized(rest, 2);
    packet.fields[name] = TakeSized(rest, 4);
  }
  return packet;
}

Packet RemotingClient::Find(const std::function<bool(const Packet&)>& is_wanted) {
  if (const auto found = std::ranges::find_if(unclaimed_, is_wanted); found != unclaimed_.end()) {
    Packet packet = std::move(*found);
    unclaimed_.erase(found);
    return packet;
  }
  while (std::optional<Packet> packet = ReadPacket()) {
    if (is_wanted(*packet)) return *std::move(packet);
    unclaimed_.push_back(*std::move(packet));
  }
  EXPECT_FALSE(has_timed_out_);
  return {.code = -1};
}

Packet RemotingClient::ReplyTo(int opaque) {
  return Find([&](const Packet& each) { return each.is_reply && each.opaque == opaque; });
}

Packet RemotingClient::Await(int code) {
  return Find([&](const Packet& each) { return !each.is_reply && each.code == code; });
}

Packet RemotingClient::Do(const Packet& request) {
  Packet reply = Call(request);
  EXPECT_THAT(reply, HasCode(0, "")) << "request " << request.code;
  return reply;
}

bool RemotingClient::IsClosed() {
  while (Read(1)) {
  }
  return !has_timed_out_;
}

std::vector<std::string> RemotingClient::Bodies(const std::string& topic) {
  Words bodies;
  for (std::int64_t offset = 0;;) {
    const Packet pulled = Call(PullOf(offset, {{"topic", topic}, {"consumerGroup", "onlooker"}}));
    for (const PulledRecord& record : RecordsOf(pulled)) bodies.push_back(record.body);
    if (pulled.code != 0 && pulled.code != 20) return bodies;
    offset = std::stoll(pulled.fields.at("nextBeginOffset"));
  }
}

std::vector<std::string> RemotingClient::Members() {
  const Packet reply = Call({38, {{"consumerGroup", "billing"}}});
  return reply.code != 0 ? Words()
                         : nlohmann::json::parse(reply.body).at("consumerIdList").get<Words>();
}

}  // namespace escrow::testing
