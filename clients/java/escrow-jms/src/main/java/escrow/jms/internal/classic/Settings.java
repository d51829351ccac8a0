package escrow.jms.internal.classic;

import escrow.jms.SendInterceptor;
import escrow.jms.internal.message.MessageDecoder;
import escrow.jms.internal.stream.Endpoint;

/**
 * What a connection takes from its factory.
 *
 * @param clientId may be null
 * @param prefetch how many messages one pull may bring, or 0 to go by the consumer
 * @param interceptor may be null
 */
public record Settings(Endpoint endpoint, String clientId, MessageDecoder decoder, int prefetch,
    SendInterceptor interceptor) {}
