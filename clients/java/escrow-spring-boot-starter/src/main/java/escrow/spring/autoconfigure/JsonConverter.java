package escrow.spring.autoconfigure;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import escrow.spring.PayloadConverter;
import java.io.IOException;
import java.lang.reflect.Type;
import java.util.function.Supplier;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.json.JsonMapper;

/**
 * JSON through the application's mapper bean, of Jackson 3 or else 2. Without such a bean it makes
 * a mapper. It looks only when first used, since an application that sends text needs no Jackson.
 */
final class JsonConverter implements PayloadConverter {
  private final Supplier<PayloadConverter> jackson;

  JsonConverter(BeanFactory beans) {
    jackson = SingletonSupplier.of(() -> choose(beans));
  }

  private static PayloadConverter choose(BeanFactory beans) {
    ClassLoader loader = JsonConverter.class.getClassLoader();
    boolean has2 = ClassUtils.isPresent("com.fasterxml.jackson.databind.ObjectMapper", loader);
    boolean has3 = ClassUtils.isPresent("tools.jackson.databind.json.JsonMapper", loader);
    if (has3 && (Jackson3.hasBean(beans) || !has2 || !Jackson2.hasBean(beans))) {
      return Jackson3.of(beans);
    }
    if (has2) {
      return Jackson2.of(beans);
    }
    throw new IllegalStateException("A payload other than String or byte[] needs Jackson, as from "
        + "spring-boot-starter-json, or a PayloadConverter bean");
  }

  @Override
  public byte[] write(Object payload) throws IOException {
    return jackson.get().write(payload);
  }

  @Override
  public Object read(byte[] body, Type type) throws IOException {
    return jackson.get().read(body, type);
  }

  private record Jackson2(ObjectMapper mapper) implements PayloadConverter {
    static boolean hasBean(BeanFactory beans) {
      return beans.getBeanProvider(ObjectMapper.class).getIfUnique() != null;
    }

    // A sender may add fields before its listeners know them, as Boot's mapper allows too.
    static PayloadConverter of(BeanFactory beans) {
      return new Jackson2(beans.getBeanProvider(ObjectMapper.class).getIfAvailable(() ->
          new ObjectMapper().findAndRegisterModules()
              .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
              .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)));
    }

    @Override
    public byte[] write(Object payload) throws IOException {
      return mapper.writeValueAsBytes(payload);
    }

    @Override
    public Object read(byte[] body, Type type) throws IOException {
      return mapper.readValue(body, mapper.constructType(type));
    }
  }

  private record Jackson3(JsonMapper mapper) implements PayloadConverter {
    static boolean hasBean(BeanFactory beans) {
      return beans.getBeanProvider(JsonMapper.class).getIfUnique() != null;
    }

    static PayloadConverter of(BeanFactory beans) {
      return new Jackson3(beans.getBeanProvider(JsonMapper.class).getIfAvailable(JsonMapper::new));
    }

    @Override
    public byte[] write(Object payload) throws IOException {
      try {
        return mapper.writeValueAsBytes(payload);
      } catch (JacksonException e) {
        throw new IOException(e.getMessage(), e);
      }
    }

    @Override
    public Object read(byte[] body, Type type) throws IOException {
      try {
        return mapper.readValue(body, mapper.constructType(type));
      } catch (JacksonException e) {
        throw new IOException(e.getMessage(), e);
      }
    }
  }
}
