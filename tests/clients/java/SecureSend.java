package escrow.xa;

import java.nio.file.Path;
import java.util.List;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** Commits one message over mutual TLS: SecureSend BROKER KEY SECRET CA CERTIFICATE PRIVATE_KEY. */
public final class SecureSend {
  private SecureSend() {}

  public static void main(String[] args) throws Exception {
    Credentials credentials = Credentials.NONE.withAccessKey(args[1], args[2])
        .withTls(Path.of(args[3]))
        .withClientCertificate(Path.of(args[4]), Path.of(args[5]));
    try (XaSession session = XaSession.connect(List.of(args[0]), "shop", credentials)) {
      Xid xid = Fixture.newXid();
      session.xaResource().start(xid, XAResource.TMNOFLAGS);
      session.send(Message.of("orders", "from Java"));
      session.xaResource().end(xid, XAResource.TMSUCCESS);
      session.xaResource().commit(xid, true);
      System.out.println("committed");
    } catch (EscrowException e) {
      System.out.println(e.kind() + ": " + e.getMessage());
    }
  }
}
