package escrow.xa;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.LossyProxy;
import escrow.internal.session.Request;
import escrow.internal.xa.BranchId;
import escrow.v1.AdminOuterClass.GroupInfo;
import escrow.v1.AdminOuterClass.ListGroupsRequest;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Consumer.ReadRequest;
import escrow.v1.Producer.SendRequest;
import escrow.v1.Xa.BranchInfo;
import escrow.v1.Xa.GetBranchRequest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.After;
import org.junit.Before;
import org.junit.function.ThrowingRunnable;

/** A session through a proxy, on the real broker that the property escrow.broker names. */
public abstract class Fixture {
  static final String BROKER = System.getProperty("escrow.broker");

  /** Names the test's own topic and group. */
  final String name = UUID.randomUUID().toString();
  final Xid xid = newXid();
  LossyProxy proxy;
  XaSession session;
  XAResource resource;
  private final List<XaSession> sessions = new ArrayList<>();
  private Connection observer;

  /** Like some managers' Xids, it has no equals. */
  static Xid newXid() {
    byte[] globalId = UUID.randomUUID().toString().getBytes(UTF_8);
    return new Xid() {
      @Override
      public int getFormatId() {
        return -7;
      }

      @Override
      public byte[] getGlobalTransactionId() {
        return globalId.clone();
      }

      @Override
      public byte[] getBranchQualifier() {
        return new byte[] {0, -1, 0};
      }
    };
  }

  @Before
  public void connectAll() throws Exception {
    observer = Connection.open(ConnectionOptions.of(BROKER), "observer");
    proxy = new LossyProxy(BROKER);
    session = connect(proxy.address());
    resource = session.xaResource();
  }

  @After
  public void closeAll() throws Exception {
    sessions.forEach(XaSession::close);
    proxy.close();
    observer.close();
  }

  XaSession connect(String... brokers) throws EscrowException {
    XaSession connected = XaSession.connect(List.of(brokers), name);
    sessions.add(connected);
    return connected;
  }

  void startAndSend(String text) throws Exception {
    resource.start(xid, XAResource.TMNOFLAGS);
    session.send(Message.of(name, text));
  }

  void prepareWith(String text) throws Exception {
    startAndSend(text);
    resource.end(xid, XAResource.TMSUCCESS);
    assertEquals(XAResource.XA_OK, resource.prepare(xid));
  }

  void endAndCommit(Xid branch) throws XAException {
    resource.end(branch, XAResource.TMSUCCESS);
    resource.commit(branch, true);
  }

  boolean recovers(XAResource scanner) throws XAException {
    return Arrays.asList(scanner.recover(XAResource.TMSTARTRSCAN)).contains(BranchId.of(xid));
  }

  Reply ask(Command.Builder command) throws EscrowException {
    return observer.call(Request.of(command));
  }

  /** Sends outside any branch. */
  void publish(String... texts) throws EscrowException {
    SendRequest.Builder request = SendRequest.newBuilder();
    for (String text : texts) {
      request.addMessages(escrow.Message.of(name, text).wire());
    }
    ask(Command.newBuilder().setSend(request));
  }

  /** What the topic holds. */
  List<String> released() throws EscrowException {
    return ask(Command.newBuilder().setRead(ReadRequest.newBuilder().setTopic(name)))
        .getRead().getDeliveriesList().stream()
        .map(delivery -> delivery.getStored().getMessage().getBody().toStringUtf8())
        .toList();
  }

  BranchInfo branch() throws EscrowException {
    GetBranchRequest.Builder request =
        GetBranchRequest.newBuilder().setName(BranchId.of(xid).toString());
    return ask(Command.newBuilder().setGetBranch(request)).getGetBranch().getBranch();
  }

  /** All zeros until the group's first pull. */
  GroupInfo group() throws EscrowException {
    try {
      return ask(Command.newBuilder().setListGroups(ListGroupsRequest.newBuilder().setGroup(name)))
          .getListGroups().getGroupsList().stream()
          .findFirst()
          .orElse(GroupInfo.getDefaultInstance());
    } catch (EscrowException e) {
      if (!e.isCausedBy(ErrorKind.GROUP_NOT_FOUND)) {
        throw e;
      }
      return GroupInfo.getDefaultInstance();
    }
  }

  static List<String> texts(List<Delivery> deliveries) {
    return deliveries.stream().map(delivery -> delivery.message().text()).toList();
  }

  static <T> Future<T> inBackground(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }

  static void assertCode(int code, ThrowingRunnable call) {
    XAException failure = assertThrows(XAException.class, call);
    assertEquals(failure.getMessage(), code, failure.errorCode);
  }

  static void assertRolledBack(ThrowingRunnable call) {
    XAException failure = assertThrows(XAException.class, call);
    assertFalse(failure.errorCode + ": " + failure.getMessage(),
        failure.errorCode < XAException.XA_RBBASE || failure.errorCode > XAException.XA_RBEND);
  }

  /** Gives the failure's text. */
  static String assertKind(EscrowException.Kind kind, ThrowingRunnable call) {
    EscrowException failure = assertThrows(EscrowException.class, call);
    assertEquals(failure.getMessage(), kind, failure.kind());
    return failure.getMessage();
  }
}
