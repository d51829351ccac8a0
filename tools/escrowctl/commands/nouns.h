// What a verb has to work with, and the nouns, each of which has a file of its own.
#pragma once

#include "tools/escrowctl/cli/command.h"
#include "tools/escrowctl/client/client.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

struct Context {
  Client client;
  Output output;
};

void AddTxn(Command& program);
void AddXa(Command& program);
void AddTopic(Command& program);
void AddGroup(Command& program);
void AddProducer(Command& program);
void AddSend(Command& program);
void AddReceive(Command& program);
void AddRecall(Command& program);
void AddDlq(Command& program);
void AddTrace(Command& program);
void AddRelay(Command& program);
void AddStatus(Command& program);
void AddCluster(Command& program);
void AddConsole(Command& program);
void AddTop(Command& program);
void AddAudit(Command& program);
void AddPause(Command& program);
void AddBackup(Command& program);
void AddLog(Command& program);
void AddCompletion(Command& program);
void AddKey(Command& program);

}  // namespace escrow::ctl
