package escrow.jms;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertThrows;

import com.google.protobuf.ByteString;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.io.IOException;
import java.io.NotSerializableException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.StringReader;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import javax.naming.CompositeName;
import javax.naming.ConfigurationException;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NameNotFoundException;
import javax.naming.NamingException;
import javax.naming.Referenceable;
import org.junit.Test;

/** The factory's settings, and JNDI. */
public class FactoryTest extends JmsFixture {
  private static Context jndi(String... lines) throws IOException, NamingException {
    Properties environment = new Properties();
    environment.load(new StringReader(String.join("\r\n", lines)));
    environment.put(Context.INITIAL_CONTEXT_FACTORY, "escrow.jms.EscrowInitialContextFactory");
    return new InitialContext(environment);
  }

  private static Object copyOf(Object original) throws IOException, ClassNotFoundException {
    ByteString.Output bytes = ByteString.newOutput();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(original);
    }
    return new ObjectInputStream(bytes.toByteString().newInput()).readObject();
  }

  @Test
  public void jndiGivesFactoriesAndDestinations() throws Exception {
    Context names = jndi("java.naming.provider.url = escrow://" + BROKERS + " ",
        "queue.jms/In = " + name + " ", "topic.Out = out", "connectionFactory.B = escrow://b");
    Session own = connect((ConnectionFactory) names.lookup("ConnectionFactory")).createSession();
    send(own, (Queue) names.lookup("jms/In"), "a");
    assertEquals(List.of("a"), browse((Queue) names.lookup("dynamicQueues/" + name), null));
    assertEquals(names.lookup("Out"), names.lookup(new CompositeName("dynamicTopics/out")));
    assertEquals("EscrowConnectionFactory[b:8081]", names.lookup("B").toString());
    assertEquals(7, Collections.list(names.list("")).size());
    assertRefused(NameNotFoundException.class, "queue.NAME", () -> names.lookup("other"));
    assertRefused(ConfigurationException.class, "escrow://HOST:PORT",
        () -> jndi("java.naming.provider.url = tcp://localhost:61616"));
    ConnectionMetaData about = connection.getMetaData();
    assertEquals("Escrow 3.1", about.getJMSProviderName() + " " + about.getJMSVersion());
  }

  @Test
  public void administeredObjectsSurviveSerializationAndReferences() throws Exception {
    EscrowConnectionFactory original =
        new EscrowConnectionFactory("escrow://a:1,[::1]/?user=u&password=p+%26&prefetch=3");
    original.setPrefetch(5);
    EscrowObjectFactory objects = new EscrowObjectFactory();
    for (Object made : List.of(
        copyOf(original), objects.getObjectInstance(original.getReference(), null, null, null))) {
      EscrowConnectionFactory copy = (EscrowConnectionFactory) made;
      assertEquals(List.of("a:1", "[::1]:8081"), copy.connectionOptions().brokers());
      assertEquals(List.of("p+&", 5), List.of(copy.getPassword(), copy.getPrefetch()));
      assertFalse(copy.toString().contains("p+"));
    }
    assertEquals(topic, copyOf(topic));
    assertNotEquals(topic, queue);
    assertEquals(queue,
        objects.getObjectInstance(((Referenceable) queue).getReference(), null, null, null));
    assertThrows(NotSerializableException.class,
        () -> copyOf(new EscrowConnectionFactory(factory.connectionOptions())));
  }

  @Test
  public void aBadSettingIsNamedAtOnce() {
    Map.of("escrow://a?prefech=1", "prefetch", "escrow://a?tls=yes", "true or false",
        "escrow://a?prefetch=9999", "4096", "escrow://a:b", "HOST:PORT",
        "escrow://a?password=100%", "%25", "escrow://a?tls", "name=value")
        .forEach((url, remedy) ->
            assertRefused(IllegalArgumentException.class, remedy, () -> factory.setUrl(url)));
  }
}
