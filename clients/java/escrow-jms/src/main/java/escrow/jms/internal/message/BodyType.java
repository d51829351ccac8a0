package escrow.jms.internal.message;

import com.google.common.collect.Maps;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What a message's body is. */
enum BodyType {
  NONE, TEXT, NULL_TEXT, BYTES, MAP, STREAM, OBJECT;

  private static final Map<String, BodyType> BY_LABEL =
      Maps.uniqueIndex(List.of(values()), type -> type.label);

  /** Its value in {@link Reserved#BODY}. */
  final String label = name().toLowerCase(Locale.ROOT);

  /** What a later version may send is still bytes. */
  static BodyType labelled(String label) {
    return BY_LABEL.getOrDefault(label, BYTES);
  }
}
