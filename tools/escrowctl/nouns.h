// What a verb has to work with, and the nouns, each of which has a file of its own.
#pragma once

#include "tools/escrowctl/client.h"
#include "tools/escrowctl/command.h"
#include "tools/escrowctl/output.h"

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

}  // namespace escrow::ctl
