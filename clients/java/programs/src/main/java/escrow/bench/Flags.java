package escrow.bench;

import java.util.HashMap;
import java.util.Map;

/** A load's command line, in which each flag has a value and a default. */
record Flags(Map<String, String> values) {
  /** Prints the usage and exits with 2 if a flag is unknown or lacks its value. */
  static Flags parse(String[] args, Map<String, String> defaults, String usage) {
    Map<String, String> values = new HashMap<>(defaults);
    for (int i = 0; i < args.length; i += 2) {
      if (i + 1 == args.length || values.put(args[i], args[i + 1]) == null) {
        System.err.println(usage);
        System.exit(2);
      }
    }
    return new Flags(values);
  }

  String text(String name) {
    return values.get(name);
  }

  int number(String name, int least, int most) {
    int value = text(name).matches("[0-9]{1,9}") ? Integer.parseInt(text(name)) : -1;
    if (value < least || value > most) {
      throw new IllegalArgumentException(name + " is a number from " + least + " to " + most);
    }
    return value;
  }
}
