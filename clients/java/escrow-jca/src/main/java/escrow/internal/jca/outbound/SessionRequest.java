package escrow.internal.jca.outbound;

import jakarta.resource.spi.ConnectionRequestInfo;

/** The access key that an application has named. Both parts are null if it has named none. */
public record SessionRequest(String userName, String password) implements ConnectionRequestInfo {
  /** Leaves out the secret. */
  @Override
  public String toString() {
    return "SessionRequest[" + userName + "]";
  }
}
