package escrow.jms.internal.message;

import com.google.common.collect.Maps;
import com.google.common.io.ByteArrayDataOutput;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Function;

/** The primitive types, under the JVM's letters for them, as text and as big-endian bytes. */
enum Primitive {
  Z(Boolean.class, Boolean::valueOf, in -> in.get() != 0,
      (out, value) -> out.writeBoolean((Boolean) value)),
  B(Byte.class, Byte::valueOf, ByteBuffer::get, (out, value) -> out.writeByte((Byte) value)),
  S(Short.class, Short::valueOf, ByteBuffer::getShort,
      (out, value) -> out.writeShort((Short) value)),
  /** No property is a char, so such text stays text. */
  C(Character.class, text -> text, ByteBuffer::getChar,
      (out, value) -> out.writeChar((Character) value)),
  I(Integer.class, Integer::valueOf, ByteBuffer::getInt,
      (out, value) -> out.writeInt((Integer) value)),
  J(Long.class, Long::valueOf, ByteBuffer::getLong, (out, value) -> out.writeLong((Long) value)),
  F(Float.class, Float::valueOf, ByteBuffer::getFloat,
      (out, value) -> out.writeFloat((Float) value)),
  D(Double.class, Double::valueOf, ByteBuffer::getDouble,
      (out, value) -> out.writeDouble((Double) value));

  private static final Map<Class<?>, Primitive> BY_CLASS =
      Maps.uniqueIndex(List.of(values()), type -> type.box);

  private final Class<?> box;
  private final Function<String, Object> parser;
  private final Function<ByteBuffer, Object> reader;
  private final BiConsumer<ByteArrayDataOutput, Object> writer;

  Primitive(Class<?> box, Function<String, Object> parser, Function<ByteBuffer, Object> reader,
      BiConsumer<ByteArrayDataOutput, Object> writer) {
    this.box = box;
    this.parser = parser;
    this.reader = reader;
    this.writer = writer;
  }

  static Primitive of(Object value) {
    return BY_CLASS.get(value.getClass());
  }

  /** @throws IllegalArgumentException if there is none */
  static Primitive lettered(int letter) {
    return valueOf(String.valueOf((char) letter));
  }

  Object parse(String text) {
    return parser.apply(text);
  }

  Object read(ByteBuffer in) {
    return reader.apply(in);
  }

  void write(ByteArrayDataOutput out, Object value) {
    writer.accept(out, value);
  }
}
