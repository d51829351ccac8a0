package escrow.jms.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.base.Splitter;
import com.google.common.base.Strings;
import escrow.ConnectionOptions;
import escrow.internal.Require;
import java.net.URLDecoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** {@code escrow://HOST:PORT,HOST:PORT?name=value&name=value}. No error shows a value. */
public record ProviderUrl(List<String> brokers, Map<String, String> parameters) {
  private static final Pattern FORM = Pattern.compile("(?i:escrow)://([^/?@]+)/?(?:\\?(.*))?");
  private static final Pattern HAS_PORT = Pattern.compile(":[^\\]]*$");
  private static final int DEFAULT_PORT = 8081;

  /** @throws IllegalArgumentException if it is malformed */
  public static ProviderUrl parse(String url) {
    Matcher parts = FORM.matcher(url.strip());
    Require.that(parts.matches(),
        "the provider URL must look like escrow://HOST:PORT,HOST:PORT?name=value&name=value");
    List<String> brokers = Splitter.on(',').trimResults().splitToStream(parts.group(1))
        .map(address -> HAS_PORT.matcher(address).find() ? address : address + ":" + DEFAULT_PORT)
        .toList();
    Map<String, String> parameters = new LinkedHashMap<>();
    String query = Strings.nullToEmpty(parts.group(2));
    for (String pair : Splitter.on('&').omitEmptyStrings().split(query)) {
      String[] halves = pair.split("=", 2);
      Require.that(halves.length == 2, "each parameter of the provider URL must be name=value");
      parameters.put(halves[0].strip(), decode(halves[0], halves[1]));
    }
    return new ProviderUrl(ConnectionOptions.builder(brokers).build().brokers(), parameters);
  }

  /** A plus sign stays one, since secrets have them. */
  private static String decode(String name, String value) {
    try {
      return URLDecoder.decode(value.replace("+", "%2B"), UTF_8);
    } catch (IllegalArgumentException showsTheValue) {
      throw new IllegalArgumentException("in the provider URL's " + name + ", write % as %25");
    }
  }

  @Override
  public String toString() {
    return "escrow://" + String.join(",", brokers);
  }
}
