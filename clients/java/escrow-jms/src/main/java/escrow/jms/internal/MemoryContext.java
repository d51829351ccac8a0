package escrow.jms.internal;

import escrow.jms.EscrowQueue;
import escrow.jms.EscrowTopic;
import java.util.Collections;
import java.util.Hashtable;
import java.util.Iterator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import javax.naming.Binding;
import javax.naming.CompositeName;
import javax.naming.Context;
import javax.naming.Name;
import javax.naming.NameAlreadyBoundException;
import javax.naming.NameClassPair;
import javax.naming.NameNotFoundException;
import javax.naming.NameParser;
import javax.naming.NamingEnumeration;
import javax.naming.NamingException;
import javax.naming.NotContextException;
import javax.naming.OperationNotSupportedException;

/** A JNDI context in memory. Its names are flat: a slash is a character like any other. */
public final class MemoryContext implements Context {
  private static final String QUEUES = "dynamicQueues/";
  private static final String TOPICS = "dynamicTopics/";

  private final Map<String, Object> bindings;
  private final Hashtable<Object, Object> environment;

  public MemoryContext(Map<String, Object> bindings, Hashtable<?, ?> environment) {
    this.bindings = new ConcurrentHashMap<>(bindings);
    this.environment = new Hashtable<>(environment);
  }

  @Override
  public Object lookup(String name) throws NamingException {
    Object bound = name.isEmpty() ? this : bindings.get(name);
    if (bound != null) {
      return bound;
    }
    if (name.startsWith(QUEUES)) {
      return new EscrowQueue(name.substring(QUEUES.length()));
    }
    if (name.startsWith(TOPICS)) {
      return new EscrowTopic(name.substring(TOPICS.length()));
    }
    throw new NameNotFoundException(Failures.quote(name) + " is not bound; add a property"
        + " queue.NAME or topic.NAME, or look up " + QUEUES + "NAME or " + TOPICS + "NAME");
  }

  @Override
  public Object lookup(Name name) throws NamingException {
    return lookup(textOf(name));
  }

  @Override
  public Object lookupLink(String name) throws NamingException {
    return lookup(name);
  }

  @Override
  public Object lookupLink(Name name) throws NamingException {
    return lookup(name);
  }

  @Override
  public void bind(String name, Object value) throws NamingException {
    if (bindings.putIfAbsent(name, value) != null) {
      throw new NameAlreadyBoundException(name);
    }
  }

  @Override
  public void bind(Name name, Object value) throws NamingException {
    bind(textOf(name), value);
  }

  @Override
  public void rebind(String name, Object value) {
    bindings.put(name, value);
  }

  @Override
  public void rebind(Name name, Object value) {
    rebind(textOf(name), value);
  }

  @Override
  public void unbind(String name) {
    bindings.remove(name);
  }

  @Override
  public void unbind(Name name) {
    unbind(textOf(name));
  }

  @Override
  public void rename(String from, String to) throws NamingException {
    bind(to, lookup(from));
    unbind(from);
  }

  @Override
  public void rename(Name from, Name to) throws NamingException {
    rename(textOf(from), textOf(to));
  }

  @Override
  public NamingEnumeration<NameClassPair> list(String name) throws NamingException {
    return new Listing<>(bindingsOf(name).map(NameClassPair.class::cast).iterator());
  }

  @Override
  public NamingEnumeration<NameClassPair> list(Name name) throws NamingException {
    return list(textOf(name));
  }

  @Override
  public NamingEnumeration<Binding> listBindings(String name) throws NamingException {
    return new Listing<>(bindingsOf(name).iterator());
  }

  @Override
  public NamingEnumeration<Binding> listBindings(Name name) throws NamingException {
    return listBindings(textOf(name));
  }

  @Override
  public Context createSubcontext(String name) throws NamingException {
    throw new OperationNotSupportedException("this context has no subcontexts");
  }

  @Override
  public Context createSubcontext(Name name) throws NamingException {
    return createSubcontext(textOf(name));
  }

  @Override
  public void destroySubcontext(String name) throws NamingException {
    throw new NotContextException(name);
  }

  @Override
  public void destroySubcontext(Name name) throws NamingException {
    destroySubcontext(textOf(name));
  }

  @Override
  public NameParser getNameParser(String name) {
    return CompositeName::new;
  }

  @Override
  public NameParser getNameParser(Name name) {
    return CompositeName::new;
  }

  @Override
  public String composeName(String name, String prefix) {
    return prefix.isEmpty() ? name : prefix + "/" + name;
  }

  @Override
  public Name composeName(Name name, Name prefix) throws NamingException {
    return ((Name) prefix.clone()).addAll(name);
  }

  @Override
  public Object addToEnvironment(String key, Object value) {
    return environment.put(key, value);
  }

  @Override
  public Object removeFromEnvironment(String key) {
    return environment.remove(key);
  }

  @Override
  public Hashtable<?, ?> getEnvironment() {
    return new Hashtable<>(environment);
  }

  @Override
  public String getNameInNamespace() {
    return "";
  }

  @Override
  public void close() {
    // It holds no connection.
  }

  private Stream<Binding> bindingsOf(String name) throws NamingException {
    if (!name.isEmpty()) {
      throw new NotContextException(name);
    }
    return bindings.entrySet().stream().map(entry -> new Binding(entry.getKey(), entry.getValue()));
  }

  private static String textOf(Name name) {
    return String.join("/", Collections.list(name.getAll()));
  }

  private record Listing<T>(Iterator<T> rest) implements NamingEnumeration<T> {
    @Override
    public boolean hasMore() {
      return rest.hasNext();
    }

    @Override
    public boolean hasMoreElements() {
      return rest.hasNext();
    }

    @Override
    public T next() {
      return rest.next();
    }

    @Override
    public T nextElement() {
      return rest.next();
    }

    @Override
    public void close() {
      // It holds nothing.
    }
  }
}
