package escrow.jms.internal.message;

import escrow.jms.internal.Failures;
import jakarta.jms.MessageFormatException;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Pattern;

/** Which properties an application may set. */
public final class PropertyRules {
  /** Identifiers, with the '-' and '.' that names from HTTP and other brokers have. */
  private static final Pattern NAME = Pattern.compile(
      "\\p{javaJavaIdentifierStart}[\\p{javaJavaIdentifierPart}.\\-&&\\P{javaISOControl}]*");
  private static final Set<String> KEYWORDS =
      Set.of("NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE");

  private PropertyRules() {}

  public static void check(String name, Object value) throws MessageFormatException {
    if (name == null || name.isEmpty()) {
      throw new IllegalArgumentException("a property's name may not be null or empty");
    }
    if (!NAME.matcher(name).matches() || KEYWORDS.contains(name.toUpperCase(Locale.ROOT))) {
      throw new MessageFormatException(Failures.quote(name) + " is an illegal property name; use a"
          + " Java identifier that is no keyword of selectors");
    }
    if (Reserved.covers(name)) {
      throw new MessageFormatException(
          "the name " + name + " is reserved for a header or for the provider");
    }
    if (!Values.isPropertyValue(value)) {
      throw new MessageFormatException("property " + name + " cannot be a "
          + value.getClass().getName() + "; use a boolean, a number or a String");
    }
  }
}
