package escrow.internal.xa;

import com.google.protobuf.ByteString;
import escrow.v1.Xa;
import java.util.HexFormat;
import javax.transaction.xa.Xid;

/** An Xid that compares by value, as a manager's own need not. */
public record BranchId(Xa.Xid wire) implements Xid {
  public static BranchId of(Xid xid) {
    return new BranchId(Xa.Xid.newBuilder()
        .setFormatId(xid.getFormatId())
        .setGlobalId(copy(xid.getGlobalTransactionId()))
        .setQualifier(copy(xid.getBranchQualifier()))
        .build());
  }

  private static ByteString copy(byte[] part) {
    return part == null ? ByteString.EMPTY : ByteString.copyFrom(part);
  }

  @Override
  public int getFormatId() {
    return (int) wire.getFormatId();
  }

  @Override
  public byte[] getGlobalTransactionId() {
    return wire.getGlobalId().toByteArray();
  }

  @Override
  public byte[] getBranchQualifier() {
    return wire.getQualifier().toByteArray();
  }

  /** The name that escrowctl shows and takes. */
  @Override
  public String toString() {
    HexFormat hex = HexFormat.of();
    return getFormatId() + ":" + hex.formatHex(getGlobalTransactionId()) + ":"
        + hex.formatHex(getBranchQualifier());
  }
}
