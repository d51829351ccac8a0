package escrow.internal.jca.outbound;

import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;

/**
 * What an application holds in place of a pooled session, or of something made from one. It is a
 * proxy, which passes on all but a few calls. Once it is closed it reaches nothing, since the
 * session may have another user by then.
 */
abstract class Handle implements InvocationHandler {
  private volatile boolean closed;

  /** Serves any method of the JMS interface but {@code close}. */
  abstract Object call(Method method, Object[] args) throws JMSException;

  /** The application closes it, perhaps not for the first time. */
  abstract void close() throws JMSException;

  @Override
  public final Object invoke(Object proxy, Method method, Object[] args) throws JMSException {
    switch (method.getName()) {
      case "equals":
        return proxy == args[0];
      case "hashCode":
        return System.identityHashCode(proxy);
      case "toString":
        return toString();
      case "close":
        close();
        return null;
      default:
        requireOpen();
        return call(method, args);
    }
  }

  /** True for the first caller. */
  final synchronized boolean markClosed() {
    boolean wasOpen = !closed;
    closed = true;
    return wasOpen;
  }

  final boolean isClosed() {
    return closed;
  }

  final void requireOpen() throws IllegalStateException {
    if (closed) {
      throw new IllegalStateException("it is closed, or its session is");
    }
  }

  final Object proxy(Class<?>... interfaces) {
    return Proxy.newProxyInstance(Handle.class.getClassLoader(), interfaces, this);
  }

  static Object passOn(Object target, Method method, Object[] args) throws JMSException {
    try {
      return method.invoke(target, args);
    } catch (InvocationTargetException e) {
      if (e.getCause() instanceof JMSException failure) {
        throw failure;
      }
      if (e.getCause() instanceof Error error) {
        throw error;
      }
      throw (RuntimeException) e.getCause();
    } catch (IllegalAccessException e) {
      throw new JMSRuntimeException("cannot call " + method, null, e);
    }
  }

  /** For what Jakarta Messaging forbids in a web or enterprise bean container. */
  static IllegalStateException forbidden(String what) {
    return new IllegalStateException(what + " is not allowed in a Jakarta EE container");
  }
}
