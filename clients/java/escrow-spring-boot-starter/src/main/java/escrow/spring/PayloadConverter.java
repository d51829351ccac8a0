package escrow.spring;

import java.io.IOException;
import java.lang.reflect.Type;

/**
 * Converts payloads other than {@code String} and {@code byte[]}. The default is JSON, through the
 * application's Jackson. A bean of this type takes its place.
 */
public interface PayloadConverter {
  /** Makes a message's body. */
  byte[] write(Object payload) throws IOException;

  /** Reads a message's body as the type of a listener's parameter. */
  Object read(byte[] body, Type type) throws IOException;
}
