package escrow.jms;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.google.common.collect.Iterables;
import com.google.protobuf.ByteString;
import escrow.consumer.Delivery;
import escrow.jms.internal.Failures;
import escrow.v1.Types;
import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageNotReadableException;
import jakarta.jms.MessageNotWriteableException;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.DeflaterOutputStream;
import org.junit.Test;

/** Bodies, properties and headers, between JMS clients and to and from others. */
public class MessageTest extends JmsFixture {
  private record Order(int number) implements Serializable {}

  private static final List<Object> PROPERTY_VALUES =
      Arrays.asList(true, (byte) -1, (short) 2, 3, Long.MIN_VALUE, 0.1f, Double.NaN, "5", "", null);

  @Test
  public void propertiesKeepTheirTypes() throws JMSException {
    Message sent = session.createMessage();
    for (int i = 0; i < PROPERTY_VALUES.size(); i++) {
      sent.setObjectProperty("é" + i, PROPERTY_VALUES.get(i));
    }
    Message got = roundTrip(sent);
    for (int i = 0; i < PROPERTY_VALUES.size(); i++) {
      assertTrue(got.propertyExists("é" + i));
      assertEquals(PROPERTY_VALUES.get(i), got.getObjectProperty("é" + i));
    }
    Enumeration<?> names = got.getPropertyNames();
    assertEquals(PROPERTY_VALUES.size() + 1, Collections.list(names).size());
    assertNull(got.getBody(Integer.class));
    assertThrows(MessageNotWriteableException.class, () -> got.setIntProperty("n", 1));
    got.clearProperties();
    got.setIntProperty("n", 1);
    assertEquals(1, roundTrip(got).getIntProperty("n"));
  }

  @Test
  public void valuesConvertAsTheSpecificationsTableSays() throws JMSException {
    MapMessage map = session.createMapMessage();
    List<Failures.Action> readers = List.of(() -> map.getBoolean("v"), () -> map.getByte("v"),
        () -> map.getShort("v"), () -> map.getChar("v"), () -> map.getInt("v"),
        () -> map.getLong("v"), () -> map.getFloat("v"), () -> map.getDouble("v"),
        () -> map.getString("v"), () -> map.getBytes("v"));
    Map<Object, String> table = Map.of(true, "x.......x.", (byte) 1, ".xx.xx..x.",
        (short) 1, "..x.xx..x.", 'c', "...x....x.", 1, "....xx..x.", 1L, ".....x..x.",
        1f, "......xxx.", 1d, ".......xx.", "1", "xxx.xxxxx.", new byte[1], ".........x");
    Map<String, String> marks = Map.of("nothing", "x", MessageFormatException.class.getName(), ".");
    for (Map.Entry<Object, String> row : table.entrySet()) {
      map.setObject("v", row.getKey());
      assertEquals(row.getValue(),
          readers.stream().map(read -> marks.get(thrownBy(read))).collect(Collectors.joining()));
    }
    assertFalse(map.getBoolean("absent"));
    assertThrows(NumberFormatException.class, () -> map.getInt("absent"));
    assertThrows(NullPointerException.class, () -> map.getDouble("absent"));
    assertThrows(NullPointerException.class, () -> map.getChar("absent"));
  }

  @Test
  public void badPropertiesAndBodiesAreRefused() throws JMSException {
    TextMessage message = session.createTextMessage("\ud800");
    assertThrows(IllegalArgumentException.class, () -> message.setIntProperty("", 1));
    for (String bad : List.of("a b", "1a", "null", "JMSPriority", "JMS_EscrowBody")) {
      assertRefused(MessageFormatException.class, bad, () -> message.setIntProperty(bad, 1));
    }
    assertThrows(MessageFormatException.class, () -> message.setObjectProperty("c", 'c'));
    MessageProducer producer = session.createProducer(queue);
    assertRefused(MessageFormatException.class, "Unicode", () -> producer.send(message));
    message.setText("x".repeat((4 << 20) + 1));
    assertRefused(MessageFormatException.class, "limit", () -> producer.send(message));
    assertRefused(JMSException.class, "0 to 9", () -> producer.setPriority(10));
    assertThrows(UnsupportedOperationException.class, () -> producer.send(topic, message));
    assertEquals(List.of(), browse(queue, null));
  }

  @Test
  public void headersAreTheSameOnBothSides() throws JMSException {
    TextMessage sent = session.createTextMessage("naïve 🙂");
    sent.setJMSType("paid");
    sent.setJMSReplyTo(new EscrowTopic("a/b c"));
    sent.setJMSCorrelationIDAsBytes(new byte[] {0, -1});
    session.createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 7, 3_600_000);
    Message got = expect(session.createConsumer(queue, "JMSPriority = 7 AND JMSType = 'paid' AND"
        + " JMSDeliveryMode = 'NON_PERSISTENT' AND JMSMessageID = '" + sent.getJMSMessageID()
        + "' AND JMSTimestamp = " + sent.getJMSTimestamp()), "naïve 🙂");
    for (Message each : List.of(sent, got)) {
      assertTrue(each.getJMSMessageID().startsWith("ID:"));
      assertEquals(sent.getJMSMessageID(), each.getJMSMessageID());
      assertEquals(List.of(queue, new EscrowTopic("a/b c"), 7, DeliveryMode.NON_PERSISTENT, "paid"),
          List.of(each.getJMSDestination(), each.getJMSReplyTo(), each.getJMSPriority(),
              each.getJMSDeliveryMode(), each.getJMSType()));
      assertEquals(sent.getJMSTimestamp() + 3_600_000, each.getJMSExpiration());
      assertEquals(sent.getJMSTimestamp(), each.getJMSDeliveryTime());
      assertArrayEquals(new byte[] {0, -1}, each.getJMSCorrelationIDAsBytes());
    }
    assertNull(roundTrip(session.createTextMessage()).getText());
    assertEquals("", roundTrip(session.createTextMessage("")).getText());
  }

  @Test
  public void bytesAreReadAsTheyWereWritten() throws JMSException {
    BytesMessage sent = session.createBytesMessage();
    sent.writeObject(-2);
    sent.writeUTF("é");
    sent.writeBytes(new byte[] {1, 2, 3}, 1, 2);
    assertThrows(MessageNotReadableException.class, sent::readByte);
    assertThrows(NullPointerException.class, () -> sent.writeObject(null));
    BytesMessage got = roundTrip(sent);
    assertEquals(10, got.getBodyLength());
    assertThrows(MessageEOFException.class, got::readUTF);
    assertEquals(-2, got.readInt());
    assertEquals("é", got.readUTF());
    assertThrows(MessageEOFException.class, got::readInt);
    assertEquals(2, got.readBytes(new byte[5]));
    assertEquals(-1, got.readBytes(new byte[5]));
    assertThrows(MessageNotWriteableException.class, () -> got.writeInt(1));
    assertArrayEquals(sent.getBody(byte[].class), roundTrip(got).getBody(byte[].class));
    got.clearBody();
    assertNull(got.getBody(String.class));
  }

  @Test
  public void streamsAndMapsKeepTheirTypes() throws JMSException {
    StreamMessage stream = session.createStreamMessage();
    MapMessage map = session.createMapMessage();
    Map<String, Object> entries = new HashMap<>();
    for (Object value : Iterables.concat(PROPERTY_VALUES, List.of('c'))) {
      stream.writeObject(value);
      map.setObject("key " + value, value);
      entries.put("key " + value, value);
    }
    stream.writeBytes(new byte[] {1, 2, 3, 4});
    assertEquals(entries, roundTrip(map).getBody(Map.class));

    StreamMessage got = roundTrip(stream);
    assertFalse(got.isBodyAssignableTo(Object.class));
    assertThrows(MessageFormatException.class, got::readInt);
    for (Object value : Iterables.concat(PROPERTY_VALUES, List.of('c'))) {
      assertEquals(value, got.readObject());
    }
    byte[] half = new byte[2];
    assertEquals(2, got.readBytes(half));
    assertThrows(MessageFormatException.class, got::readObject);
    assertEquals(2, got.readBytes(half));
    assertArrayEquals(new byte[] {3, 4}, half);
    assertEquals(-1, got.readBytes(half));
    assertThrows(MessageEOFException.class, got::readObject);
  }

  @Test
  public void onlyTrustedClassesAreDeserialized() throws JMSException {
    Serializable plain = new ArrayList<>(List.of(Map.of("at", Instant.EPOCH), BigDecimal.TEN,
        new HashSet<>(List.of(UUID.randomUUID())), Collections.singletonList(1)));
    assertEquals(plain, roundTrip(session.createObjectMessage(plain)).getObject());

    ObjectMessage sent = session.createObjectMessage(new ArrayList<>(List.of(new Order(17))));
    assertEquals(List.of(new Order(17)), sent.getObject());
    ObjectMessage untrusted = roundTrip(sent);
    assertRefused(MessageFormatException.class, "do not allow escrow.jms.MessageTest$Order",
        untrusted::getObject);
    assertFalse(untrusted.isBodyAssignableTo(List.class));

    factory.setTrustedClasses("shop.Other, escrow.jms.*");
    connectFirst();
    assertEquals(List.of(new Order(17)), roundTrip(untrusted).getObject());
    Set<Object> nested = new HashSet<>();
    for (int depth = 0; depth < 40; depth++) {
      nested = new HashSet<>(List.of(nested));
    }
    assertRefused(MessageFormatException.class, "depth",
        roundTrip(session.createObjectMessage((Serializable) nested))::getObject);
  }

  @Test
  public void anObjectThatHashesWithoutEndIsRefused() throws JMSException {
    List<Object> member = new ArrayList<>();
    HashSet<Object> set = new HashSet<>(List.of(member));
    member.add(member);
    assertRefused(MessageFormatException.class, "without end",
        roundTrip(session.createObjectMessage(set))::getObject);

    // Each level is written before the next, so the bytes are hardly nested.
    ArrayList<Object> levels = new ArrayList<>(List.of(0));
    for (int level = 0; level < 60; level++) {
      levels.add(new ArrayList<>(List.of(levels.get(level), levels.get(level))));
    }
    member.set(0, Iterables.getLast(levels));
    levels.add(set);
    assertRefused(MessageFormatException.class, "shared",
        roundTrip(session.createObjectMessage(levels))::getObject);
  }

  @Test
  public void largeAndSharedCollectionsAreRead() throws JMSException {
    List<Integer> shared = IntStream.range(0, 500).boxed().toList();
    ArrayList<Object> rows = new ArrayList<>();
    for (int i = 0; i < 2000; i++) {
      rows.add(new HashSet<>(Set.of(new HashMap<>(Map.of(i, shared)))));
    }
    assertEquals(rows, roundTrip(session.createObjectMessage(rows)).getObject());
  }

  @Test
  public void aSmallMessageCannotClaimMuchMemory() throws IOException, JMSException {
    ByteString.Output nested = ByteString.newOutput();
    try (ObjectOutputStream out = new ObjectOutputStream(nested)) {
      Object[] outer = new Object[1000];
      for (int depth = 0; depth < 20; depth++) {
        outer = Arrays.copyOf(new Object[] {outer}, outer.length);
      }
      out.writeObject(outer);
    }
    ByteString.Output nulls = ByteString.newOutput();
    try (DeflaterOutputStream out = new DeflaterOutputStream(nulls)) {
      out.write("N".repeat(5 << 20).getBytes(UTF_8));
    }
    Types.Message.Builder wire = Types.Message.newBuilder().setTopic("queue." + name);
    nativeProducer().send(
        new escrow.Message(wire.putProperties("JMS_EscrowBody", "object")
            .setBody(nested.toByteString().substring(0, 300)).build()),
        new escrow.Message(wire.putProperties("JMS_EscrowBody", "stream")
            .setBody(nulls.toByteString())
            .setOrigin(Types.Origin.newBuilder().setCompressed(true)).build()));
    MessageConsumer consumer = session.createConsumer(queue);
    assertRefused(
        MessageFormatException.class, "arrays", ((ObjectMessage) next(consumer))::getObject);
    assertTrue(next(consumer) instanceof BytesMessage);
  }

  @Test
  public void anotherProvidersMessageIsSent() throws JMSException {
    StreamMessage inner = session.createStreamMessage();
    inner.writeInt(17);
    inner.setLongProperty("n", 3);
    inner.setJMSReplyTo((Queue) () -> "replies");
    StreamMessage foreign = (StreamMessage) Proxy.newProxyInstance(getClass().getClassLoader(),
        new Class<?>[] {StreamMessage.class}, (proxy, method, arguments) -> {
          try {
            return method.invoke(inner, arguments);
          } catch (InvocationTargetException e) {
            throw e.getCause();
          }
        });
    StreamMessage got = roundTrip(foreign);
    assertEquals(17, got.readInt());
    assertEquals(3L, got.getObjectProperty("n"));
    assertEquals(new EscrowQueue("replies"), got.getJMSReplyTo());
    assertEquals(got.getJMSMessageID(), foreign.getJMSMessageID());
  }

  @Test
  public void otherClientsGetPlainBodies() throws JMSException {
    publish("a-1");
    BytesMessage bytes = session.createBytesMessage();
    bytes.writeBytes(new byte[] {0, -1});
    session.createProducer(queue).send(bytes);
    Delivery text = nativeConsumer().pull(name).deliveries().get(0);
    assertEquals(List.of("a-1", "a", "a-1"), List.of(text.text(), text.message().orderingKey(),
        text.message().properties().get("text")));
    Delivery raw = nativeConsumer().pull("queue." + name).deliveries().get(0);
    assertArrayEquals(new byte[] {0, -1}, raw.body());
    assertEquals(bytes.getJMSMessageID(), "ID:" + raw.id());
  }

  @Test
  public void whateverOtherClientsSendCanBeReceived() throws IOException, JMSException {
    escrow.Message plain = escrow.Message.of("queue." + name, "é").withTag("paid");
    ByteString.Output zipped = ByteString.newOutput();
    try (DeflaterOutputStream out = new DeflaterOutputStream(zipped)) {
      out.write("large".getBytes(UTF_8));
    }
    nativeProducer().send(plain.withProperty("JMS_EscrowTypes", "I:n X:n I:gone : J")
            .withProperty("n", "seven").withProperty("JMSPriority", "high"),
        plain.withProperty("JMS_EscrowBody", "map"),
        plain.withProperty("JMS_EscrowBody", "text"),
        new escrow.Message(plain.wire().toBuilder().setBody(zipped.toByteString())
            .setOrigin(Types.Origin.newBuilder().setCompressed(true)).build()));
    MessageConsumer consumer = session.createConsumer(queue);
    Message got = next(consumer);
    assertArrayEquals("é".getBytes(UTF_8), got.getBody(byte[].class));
    assertEquals(List.of("paid", "seven", 4),
        List.of(got.getJMSType(), got.getObjectProperty("n"), got.getJMSPriority()));
    assertTrue(next(consumer) instanceof BytesMessage);
    expect(consumer, "é");
    factory.setPlainBodies("text");
    expectOnly(connect(factory).createSession().createConsumer(queue), "large");
  }
}
