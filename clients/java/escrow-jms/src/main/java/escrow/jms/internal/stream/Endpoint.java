package escrow.jms.internal.stream;

import escrow.ConnectionOptions;
import java.util.List;

/** Where a stream goes, and as whom. Streams to equal endpoints can stand in for each other. */
public record Endpoint(ConnectionOptions options, String producerGroup) {
  @Override
  public boolean equals(Object other) {
    return other instanceof Endpoint endpoint && parts().equals(endpoint.parts());
  }

  @Override
  public int hashCode() {
    return parts().hashCode();
  }

  private List<Object> parts() {
    return List.of(producerGroup, options.brokers(), options.accessKey(), options.tls(),
        options.clientName(), options.connectTimeout(), options.requestTimeout());
  }
}
