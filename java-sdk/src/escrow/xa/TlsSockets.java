package escrow.xa;

import com.google.common.net.HostAndPort;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslHandshakeCompletionEvent;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.function.Consumer;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;

/**
 * Sockets that speak TLS below gRPC. Its own TLS needs ALPN from Netty, which Debian's build of
 * Netty lacks, so the JDK is asked for it directly.
 */
record TlsSockets(SslContext context, HostAndPort address, Consumer<String> onFailure)
    implements ChannelFactory<Channel> {
  static final EventLoopGroup LOOPS =
      new NioEventLoopGroup(0, new DefaultThreadFactory("escrow-tls", true));

  @Override
  public Channel newChannel() {
    Channel socket = new NioSocketChannel();
    SSLEngine engine = context.newEngine(socket.alloc(), address.getHost(), address.getPort());
    SSLParameters parameters = engine.getSSLParameters();
    parameters.setApplicationProtocols(new String[] {"h2"});
    parameters.setEndpointIdentificationAlgorithm("HTTPS");
    engine.setSSLParameters(parameters);
    socket.pipeline().addFirst(new SslHandler(engine), new ChannelInboundHandlerAdapter() {
      /** gRPC would only say that the socket has closed. */
      @Override
      public void userEventTriggered(ChannelHandlerContext pipeline, Object event) {
        if (event instanceof SslHandshakeCompletionEvent handshake
            && handshake.cause() instanceof SSLException cause) {
          onFailure.accept(cause.toString());
        }
        pipeline.fireUserEventTriggered(event);
      }
    });
    return socket;
  }
}
