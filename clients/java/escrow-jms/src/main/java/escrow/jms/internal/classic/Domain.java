package escrow.jms.internal.classic;

import jakarta.jms.IllegalStateException;
import java.util.Locale;

/** The API through which a connection or session was made, which limits what it may do. */
public enum Domain {
  ANY, QUEUES, TOPICS;

  void require(Domain needed) throws IllegalStateException {
    if (this != ANY && this != needed) {
      throw new IllegalStateException("this connection or session was made for "
          + name().toLowerCase(Locale.ROOT) + " only");
    }
  }
}
