package escrow.internal.session;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;

/** Why a handler failed, as a nack carries it. */
public final class Reasons {
  private static final int MOST_BYTES = 512;

  private Reasons() {}

  /** Valid UTF-8, cut between two characters. */
  public static String fit(String reason) {
    ByteBuffer bytes = ByteBuffer.allocate(MOST_BYTES);
    UTF_8.newEncoder()
        .onMalformedInput(CodingErrorAction.REPLACE)
        .encode(CharBuffer.wrap(reason), bytes, true);
    return UTF_8.decode(bytes.flip()).toString();
  }
}
